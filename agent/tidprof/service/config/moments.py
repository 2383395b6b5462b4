"""Times as people type and read them. Any that has no zone is in UTC."""

import re
import time
import unicodedata
from datetime import UTC, datetime

from tidprof.service.config.quantities import NUMBER, SECOND, parse_duration

_DAY = 86400 * SECOND
# In the year 5138. Unix milliseconds, which Grafana's links hold, are all above it.
_LARGEST_UNIX_SECONDS = 10**11
_AGO = re.compile(r"(?:now ?)?[-\u2212\u2013] ?(\d.*[wdhms])|(.+) ago")
# A zone's "+" arrives as a space in a query string, unless it was escaped.
_CLOCK = re.compile(
    r"(?:(?P<date>\d{4}-\d\d-\d\d)[t ])?(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"(?: ?(?:z|utc|gmt))?(?: ?(?P<sign>[-+ ])(?P<offset>\d\d(?::?\d\d)?))?",
    re.ASCII,
)
_FORMS = "a time like now, now-2m, 05:28 or 2030-01-31 05:28 (in UTC), RFC 3339, or Unix seconds"


def parse_moment(text: str, now: int | None = None, after: int | None = None) -> int:
    """In nanoseconds since the epoch. The ValueError holds the forms.

    A time of day is the last such before now. As the end of a period, it is the nearest such to
    `after`, or one later on the same day.
    """
    now = time.time_ns() if now is None else now
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    try:
        if text == "now":
            return now
        if ago := _AGO.fullmatch(text):
            return now - parse_duration(ago[1] or ago[2])
        if clock := _CLOCK.fullmatch(text):
            return _on_clock(clock, now, after)
        if (moment := _since_epoch(text)) is not None:
            return moment
        return _nanoseconds(datetime.fromisoformat(text.upper()))
    except (ValueError, OverflowError):
        raise ValueError(_FORMS) from None


def moment_text(nanoseconds: int) -> str:
    """Without its zone, which the sentence around it must give."""
    return _utc(nanoseconds).strftime("%Y-%m-%d %H:%M:%S")


def period_text(start: int, end: int) -> str:
    """The second date is left out if it is the same."""
    first, second = moment_text(start), moment_text(end)
    return f"{first} to {second.removeprefix(first[:11])} UTC"


def exact_text(nanoseconds: int) -> str:
    """For a link. The history's edges are whole milliseconds."""
    return _utc(nanoseconds).isoformat(timespec="milliseconds")[:23].removesuffix(".000") + "Z"


def _utc(nanoseconds: int) -> datetime:
    seconds, rest = divmod(min(max(nanoseconds, 0), _LARGEST_UNIX_SECONDS * SECOND), SECOND)
    return datetime.fromtimestamp(seconds, UTC).replace(microsecond=rest // 1000)


def _on_clock(clock: re.Match[str], now: int, after: int | None) -> int:
    date = clock["date"] or moment_text(now if after is None else after)[:10]
    zone = f"{'-' if clock['sign'] == '-' else '+'}{clock['offset'] or '00'}"
    moment = _nanoseconds(
        datetime.fromisoformat(f"{date}T{clock['hour']:0>2}{clock['rest']}{zone}")
    )
    if clock["date"]:
        return moment
    if after is None:
        return now - (now - moment) % _DAY
    return moment + _DAY if after - moment > _DAY // 2 else moment


def _since_epoch(text: str) -> int | None:
    # Prometheus's templates write a timestamp with an exponent.
    if match := re.fullmatch(rf"({NUMBER})e[+ ]?(\d\d?)", text, re.ASCII):
        text = f"{float(f'{match[1]}e{match[2]}'):.3f}"
    if not re.fullmatch(NUMBER, text, re.ASCII):
        return None
    whole, _, fraction = text.partition(".")
    nanoseconds = int(whole) * SECOND + int(fraction[:9].ljust(9, "0"))
    return nanoseconds // 1000 if int(whole) > _LARGEST_UNIX_SECONDS else nanoseconds


def _nanoseconds(moment: datetime) -> int:
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
