"""The functions view and the quality view."""

import pytest

from tests.unit.formats.examples import LIBC, MAIN, mixed_profile, native, profile_of, script, wait
from tidprof.cli.terminal_report import self_split
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import Module, Thread
from tidprof.profile.totals import function_totals
from tidprof.profile.waits import GIL_WAIT


def test_the_table_sorts_filters_and_counts_recursion_once(show):
    page = show(mixed_profile(), "view=functions")

    def names():
        return [row[2] for row in page.rows("function-rows")]

    assert page.rows("function-rows")[0] == ["400 ms 40.0%", "400 ms 40.0%", "render", "app.js:10"]
    assert ["", "300 ms 30.0%", "work", "app"] in page.rows("function-rows")
    page.page.click("th >> text=Total")
    assert names()[:3] == ["main", "render", "run"]
    page.search("/^[rw]/")
    page.page.click("th >> text=Function")
    assert names() == ["render", "run", "work", "write"]
    page.page.click("th >> text=Function")
    assert names() == ["write", "work", "run", "render"]


def test_callers_and_callees_lead_on_to_their_own(show):
    page = show(mixed_profile(), "view=functions")
    page.page.click("#function-rows >> text='write'")
    assert page.rows("callers") == [["200 ms 66.7%", "main"], ["100 ms 33.3%", "work"]]
    assert page.rows("callees") == [["300 ms 100.0%", "vfs_write"]]
    page.page.click("#callers >> text='work'")
    assert page.rows("callers") == [["100 ms 33.3%", "work"]]
    assert [name for _, name in page.rows("callees")] == ["hash", "work", "write"]


def test_a_long_table_comes_in_parts(show):
    profile = profile_of(*((MAIN, [native(f"f{count}")], count) for count in range(1, 251)))
    page = show(profile, "view=functions")
    assert page.text("more-functions") == "Show more (50 left)"
    page.page.click("#more-functions")
    assert [row[2] for row in page.rows("function-rows")] == [f"f{n}" for n in range(250, 0, -1)]
    assert page.text("more-functions") == ""


def test_the_quality_view_covers_each_thread_and_the_notes(show):
    page = show(mixed_profile(), "view=quality")
    assert page.rows("thread-quality")[1:] == [
        ["main", "app", "60", "600 ms", "610 ms", "100.0%", "50.0%", "100.0%", ""],
        ["worker", "app", "40", "400 ms", "395 ms", "75.0%", "0.0%", "80.0%", "no_rule 10"],
        ["idle", "app", "0", "0 ms", "3 ms", "", "", "", ""],
    ]
    assert page.text("quality-facts") == (
        "Names came from: perf_map, symtab. Run node with --perf-prof to name its code. "
        "Problems: bad_perf_map_line 3"
    )


@pytest.mark.parametrize("all_frames", [False, True])
def test_a_wait_is_charged_to_the_function_that_the_terminal_charges(show, all_frames):
    python, ssl = Module("python3.11"), Module("libssl.so.3")
    loop = native("eval", module=python)._replace(is_machinery=True)
    acquire, futex = native("acquire", module=python), native("futex", module=LIBC)
    profile = profile_of(
        (MAIN, [loop, script("transfer", ""), acquire, futex, wait()], 5),
        (
            MAIN,
            [
                native("SSL_read", module=ssl),
                script("verify", ""),
                native("BIO", module=ssl),
                wait(),
            ],
            3,
        ),
        (MAIN, [loop, script("add", ""), acquire, wait("[waiting for CPU]")], 2),
    )
    shown = FrameOptions(all_frames=all_frames).for_people(profile)
    expected = [each.frame.function for each in function_totals(shown) if each.self_ns]

    page = show(profile, "view=functions" + "&allFrames" * all_frames)
    assert [row[2] for row in page.rows("function-rows") if row[0]] == expected
    assert expected == ["transfer", "verify", "acquire" if all_frames else "add"]


def test_namesakes_are_told_apart_by_their_subjects(show):
    slow, quick = (
        Thread(n, n, "cc1", "cc1", subject=s) for n, s in ((1, "slow.c"), (2, "quick.c"))
    )
    profile = profile_of((slow, [native("parse")], 9), (quick, [native("lex")], 1))
    page = show(profile, "thread=cc1*cc1")
    assert page.page.locator("#threads optgroup").evaluate_all(
        "(all) => all.map((g) => g.label)"
    ) == [
        "cc1 slow.c",
        "cc1 quick.c",
    ]
    assert page.names() == ["cc1 slow.c [main]", "parse"]


def test_a_functions_time_is_split_by_state_and_by_line_and_waits_are_no_rows(show):
    profile = profile_of(
        (MAIN, [script("burn", "", 12), GIL_WAIT, wait()], 60),
        (MAIN, [script("burn", "", 12)], 30),
        (MAIN, [script("burn", "", 14), wait()], 10),
        (MAIN, [wait("[waiting for CPU]")], 100),
    )
    page = show(profile)
    split = "waiting for GIL 60.0% 60.0% on CPU 30.0% 30.0% sleeping 10.0% 10.0%"
    assert f"{split} line of self of total 12 90.0% 90.0% 14 10.0%" in page.hover("burn")
    page.open_view("functions")
    [row] = page.rows("function-rows")
    assert row[2:4] == ["burn", self_split(function_totals(profile)[0])]
    assert "900 ms 90.0% 900 ms 90.0% app.js:12" in page.text("relatives")


def test_the_callers_panel_follows_the_filters(show):
    page = show(mixed_profile(), "view=functions")
    page.page.click("#function-rows >> text='render'")
    page.pick_thread("worker")
    assert page.text("relatives").startswith("hash")
    page.search("vfs")
    assert page.rows("callers") == [["100 ms 100.0%", "write"]]
    page.page.click("#callers >> text='write'")
    assert page.rows("callers") == [["100 ms 100.0%", "work"]]
