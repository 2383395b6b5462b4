from datetime import datetime

import pytest

from tidprof.service.config.moments import exact_text, parse_moment, period_text
from tidprof.service.config.quantities import SECOND
from tidprof.service.http.exchange import Refusal
from tidprof.service.http.query import Query


def at(text):
    return round(datetime.fromisoformat(f"{text}+00:00").timestamp() * 1000) * 10**6


NOW = at("2026-12-29 05:30:10")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (" Now ", "2026-12-29 05:30:10"),
        *(
            (text, "2026-12-29 05:28:10")
            for text in ("now-2m", "now - 2m", "-2m", "2m ago", "now\u22122m")
        ),
        *(
            (text, "2026-12-29 05:28")
            for text in ("05:28", "5:28", "05:28 UTC", "06:28+01:00", "06:28 01:00")
        ),
        ("05:31", "2026-12-28 05:31"),
        ("2026-12-29 05:28", "2026-12-29 05:28"),
        ("2026-12-29\u00a0 5:28:07 utc", "2026-12-29 05:28:07"),
        ("2026-12-29", "2026-12-29 00:00"),
        ("2026-12-29t00:28:00.5-05:00", "2026-12-29 05:28:00.5"),
        ("1970-01-01T02:00:00.5 01:00", "1970-01-01 01:00:00.5"),
        ("1900000000.25", "2030-03-17 17:46:40.25"),
        ("1900000000250", "2030-03-17 17:46:40.25"),
        ("1.9e+09", "2030-03-17 17:46:40"),
        ("0", "1970-01-01 00:00"),
    ],
)
def test_times_as_people_type_them(text, meant):
    assert parse_moment(text, NOW) == at(meant)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-1",
        "nan",
        "1,5",
        "9" * 400,
        "1e999",
        "25:00",
        "now-",
        "5:28 pm",
        "05:28 CET",
        "01/02/2026",
    ],
)
def test_nonsense_is_refused_with_the_forms(text):
    with pytest.raises(ValueError, match="like now, now-2m"):
        parse_moment(text, NOW)


def test_the_end_of_a_period_follows_its_start():
    assert parse_moment("05:35", NOW, after=at("2026-12-29 05:28")) == at("2026-12-29 05:35")
    assert parse_moment("00:10", NOW, after=at("2026-12-20 23:50")) == at("2026-12-21 00:10")
    with pytest.raises(Refusal) as refusal:
        Query("from=05:30&to=05:28", ("from", "to")).period()
    assert b"later than 'from'" in refusal.value.response.body


def test_what_is_written_can_be_typed_back():
    moment = NOW + 123_000_000
    assert parse_moment(exact_text(moment)) == moment
    assert period_text(NOW, NOW + 60 * SECOND) == "2026-12-29 05:30:10 to 05:31:10 UTC"
    assert period_text(NOW, NOW + 86400 * SECOND).endswith("to 2026-12-30 05:30:10 UTC")
