import io

import pytest
from rich.cells import cell_len

from tests.unit.formats.examples import (
    HOSTILE_NAMES,
    HOSTILE_THREAD,
    MAIN,
    crowd_profile,
    hostile_profile,
    mixed_profile,
    native,
    profile_of,
    script,
)
from tidprof.cli.terminal_report import print_report
from tidprof.profile.model import Module, Thread


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in "NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")


def report(profile, file_type=io.StringIO):
    file = file_type()
    print_report(profile, file)
    return file.getvalue()


def test_the_whole_report():
    assert report(mixed_profile()).splitlines() == [
        "100 samples in 2.00 s at 100 Hz",
        "",
        " share     sampled   accounted  thread",
        " 60.0%      0.60 s      0.61 s  main (app, tid 100)",
        " 40.0%      0.40 s      0.40 s  worker (app, tid 101)",
        "  0.0%      0.00 s     3.00 ms  idle (app, tid 102)",
        "",
        "  self   total  module     function, and its first line",
        " 40.0%   40.0%  [jit]      render app.js:10  turbofan 75%, ignition 25%",
        " 30.0%   30.0%  [kernel]   vfs_write",
        " 20.0%   20.0%  app        hash",
        " 10.0%   10.0%  libc.so.6  [libc.so.6+0x2f00]",
        "",
        "Quality: sampled 1.00 s of 1.01 s accounted by the kernel (99.2%);",
        "         90.0% whole stacks (cut: no_rule 10); 30.0% needed a frame-pointer step;",
        "         92.8% named frames; own-language frames missing in 10.0% of the time;",
        "         2 samples lost (ring_full 2)",
        "Problems: bad_perf_map_line 3",
    ]


def test_names_are_not_markup():
    text = report(hostile_profile())
    assert [name for name in [*HOSTILE_NAMES, HOSTILE_THREAD.name] if name not in text] == []


def test_namesakes_fold_and_long_tables_end_in_a_count():
    assert "pool (app, 5,000 threads)" in report(crowd_profile(5000))
    rows = [(Thread(1, n, "app", f"t{n}"), [native(f"f{n}")], 1) for n in range(20)]
    text = report(profile_of(*rows))
    assert " 50.0%      0.10 s      0.00 s  10 more threads" in text
    assert " 25.0%                  5 more functions" in text


def test_long_names_fit_80_columns(monkeypatch):
    monkeypatch.setattr("rich.style.Style.render", lambda _style, text, **_: text)
    template = native("std::map<" + "std::string, " * 40 + ">::find", module=Module("lib" * 20))
    profile = profile_of((MAIN, [template], 2), (MAIN, [script("函数" * 40, "maglev")], 1))
    text = report(profile, Terminal)
    assert max(map(cell_len, text.splitlines())) == 80
    assert " 66.7%   66.7%  liblibliblibliblibl…  std::map<std::string, " in text
    assert text.count("…\n") == 2
    assert "maglev 100%" in text


def test_colour_only_on_a_terminal_that_wants_it(monkeypatch):
    green = "\x1b[32m"
    assert green in report(mixed_profile(), Terminal)
    assert "\x1b" not in report(mixed_profile())
    monkeypatch.setenv("NO_COLOR", "1")
    assert green not in report(mixed_profile(), Terminal)


def test_an_ascii_terminal_still_gets_the_report():
    file = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_report(hostile_profile(), file)
    assert b"Quality:" in file.buffer.getvalue()


def test_an_empty_profile_has_no_tables():
    assert report(profile_of()).splitlines() == [
        "0 samples in 2.00 s at 100 Hz",
        "",
        "Quality: sampled 0.00 s, none accounted by the kernel; no samples lost",
    ]
