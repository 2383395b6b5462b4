import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.errors import TidprofError
from tidprof.service.config.address import Address, parse_address
from tidprof.service.config.quantities import SECOND, parse_duration, parse_size
from tidprof.service.config.settings import ConfigOrigin, parse_config
from tidprof.targets.selectors import Selectors

EXAMPLE = """\
listen = "unix:http"
[history]
directory = "/state"
max_size = "2GiB"
[targets.web]
unit = "nginx"
thread = ["a*", "b"]
labels = { team = "édge" }
"""


def parse(text):
    return parse_config(text if isinstance(text, bytes) else text.encode(), "/etc/t.toml", 99)


def test_an_example():
    config = parse(EXAMPLE)
    assert config.listen == Address(path="/etc/http")
    assert (config.history.retention_ns, config.history.max_size) == (86400 * SECOND, 2 << 30)
    assert config.targets["web"].selectors == Selectors(unit=("nginx",), thread=("a*", "b"))
    assert config.targets["web"].labels == {"team": "édge"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_however_it_was_saved(encoding, line_end):
    assert parse(EXAMPLE.replace("\n", line_end).encode(encoding)) == parse(EXAMPLE)


@pytest.mark.parametrize("text", ["2.5%", " 2.5 % ", "2,5%", "2.5\u00a0%"])
def test_a_cpu_budget_as_people_type_it(text):
    assert parse(f'cpu_budget = "{text}"').cpu_budget == 0.025


def test_the_history_goes_to_systemds_directory_or_else_to_memory(monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    assert (parse("").history.directory, parse("").history.retention_ns) == ("", 900 * SECOND)
    monkeypatch.setenv("STATE_DIRECTORY", "/a:/b")
    assert (parse("").history.directory, parse("").history.retention_ns) == ("/a", 86400 * SECOND)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nfrequncy = 9", "line 2: frequncy: there is no such key. Did you mean 'frequency'?"),
        ("[target.a]\nunit = 'a'", "line 1: target: there is no such key. Did you mean 'targets'?"),
        ("[targets.a]\nunit='a'\nlisten=':1'", "line 3: targets.a.listen: this key belongs at the"),
        (
            "[targets.a]\nunit='a'\n[targets.b]\nunit=3",
            "line 4: targets.b.unit: expected some text",
        ),
        ("[targets.a]\nexclude-thread = 'x'", "Did you mean 'exclude_thread'?"),
        ("[targets]\na = { pid = '1' }", "line 2: targets.a.pid: expected a whole number"),
        ("[targets]\nunit = 'a'", "targets.unit: expected a table"),
        ("[[targets]]\nunit = 'a'", "line 1: targets: expected a table"),
        ("[targets.a]\nthread = 'x'", "line 1: targets.a: this chooses no process"),
        ("[targets.'../a']\npid = 1", "line 1: targets.../a: name a target with"),
        ("[targets.a]\nunit = 'a*'", "line 2: targets.a.unit: 'a*' is a pattern"),
        ("[targets.a]\npid = 1\nlabels.thread = 'x'", "line 3: targets.a.labels.thread: tidprof"),
        ("[targets.a]\npid = 1\nlabels.a-b = 'x'", "name a label with"),
        ("cpu_budget = 2", "line 1: cpu_budget: expected a share of one core"),
        ("cpu_budget = '0.02'", 'like "2%"'),
        ("cpu_budget = '0.1%'", "from 0.5% to 100%"),
        ("cpu_budget = 2%", "line 1: this is not valid TOML"),
        ("frequency = true", "expected a whole number above 0"),
        ("listen = 9947", "expected HOST:PORT"),
        ("[history]\nretention = '1 fortnight'", "line 2: history.retention: expected a duration"),
        ("[history]\nmax_size = 500", "next to nothing"),
        ("[tls]\nkey_file = 'k'", "give both"),
        ("[auth]\nprotect_metrics = true", "needs a token"),
        ("\nlisten = \u201c:1\u201d", "line 2: this is not valid TOML"),
        ("[targets.a]\nunit = 'a'\nunit = 'b'", "several values make a list"),
        (b"\n# caf\xe9", "line 2: this is not UTF-8"),
        ("".join(f"[targets.t{n}]\npid = 1\n" for n in range(65)), "the limit is 64"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_error_names_the_place_and_the_fix(text, message):
    with pytest.raises(TidprofError, match=re.escape(message)):
        parse(text)


@given(st.integers(0, len(EXAMPLE)), st.integers(0, 9), st.text("[]{}=.,'\"\n\\0a1", max_size=4))
def test_a_mangled_file_is_read_or_refused(at, cut, inserted):
    try:
        outcome = parse(EXAMPLE[:at] + inserted + EXAMPLE[at + cut :]).frequency
    except TidprofError as error:
        outcome = str(error)
    assert outcome == 99 or outcome.startswith("/etc/t.toml, line ")


def test_the_command_line_overrides_and_adds(tmp_path: Path):
    (path := tmp_path / "t.toml").write_text(f"frequency = 5\n{EXAMPLE}")
    config = ConfigOrigin(str(path), Selectors(pid=(1,)), Address("h", 1), None, 99).read()
    assert (config.listen, config.frequency) == (Address("h", 1), 5)
    assert list(config.targets) == ["web", "default"]


@pytest.mark.parametrize(
    ("parser", "text", "value"),
    [
        (parse_duration, "1h30m", 5400 * SECOND),
        (parse_duration, "2.5", 5 * SECOND // 2),
        (parse_duration, "250ms", SECOND // 4),
        (parse_size, "500 MB", 500_000_000),
        (parse_size, "1.5G", 3 << 29),
        (parse_address, "[::1]:80", Address("::1", 80)),
        (parse_address, ":80", Address("0.0.0.0", 80)),
    ],
)
def test_quantities(parser, text, value):
    assert parser(text) == value


@pytest.mark.parametrize("parser", [parse_duration, parse_size, parse_address])
@pytest.mark.parametrize(
    "text", ["", "-1", "nan", "1,5", "5 months", "9" * 400, "h:70000", "1e999"]
)
def test_nonsense_is_refused_with_the_form(parser, text):
    with pytest.raises(ValueError, match="like"):
        parser(text)
