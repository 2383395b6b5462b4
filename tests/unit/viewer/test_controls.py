"""The keyboard, the theme and the URL."""

import pytest

from tests.unit.formats.examples import (
    HOSTILE_NAMES,
    HOSTILE_THREAD,
    LIBC,
    MAIN,
    hostile_profile,
    mixed_profile,
    native,
    script,
)
from tests.unit.formats.timelines import add_run, add_wait, phased_profile, wall_profile
from tidprof.profile.model import Stack, Thread


def test_the_keyboard_reaches_frames_matches_and_callers(show):
    page = show(mixed_profile())
    page.press("ArrowDown", "ArrowRight", "ArrowDown", "Enter")
    assert page.width_share("hash") == 1
    page.press("Escape", "/", *"write", "Enter")
    assert page.text("details").startswith("write native · libc.so.6 · 20 samples")
    page.press("n", "c")
    assert page.rows("callers") == [["300 ms 100.0%", "write"]]
    page.press("Escape", "ArrowUp")
    assert page.text("relatives").startswith("render")
    page.press("1", "i")
    assert page.names(depth=1)[0] == "render"
    page.press("?")
    assert "Next or previous match" in page.text("keys")


def test_the_keyboard_moves_and_resizes_a_range(show):
    page = show(phased_profile())
    page.press("r", "ArrowRight", "ArrowRight", "Shift+ArrowRight")
    assert page.text("range") == "0.040 s to 0.280 s (240 ms)"
    assert page.frame("all").samples == 24
    page.press("Escape")
    assert page.frame("all").samples == 200


def test_the_theme_follows_the_system_until_one_is_chosen(show):
    page = show(mixed_profile())

    def brightness():
        paper = page.page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        [frame] = page.colour("main")
        return [sum(colour) / 3 > 128 for colour in (map(int, paper[4:-1].split(",")), frame[:3])]

    assert brightness() == [True, True]
    page.page.emulate_media(color_scheme="dark")
    page.settle()
    assert brightness() == [False, False]
    page.press("d")
    assert brightness() == [True, True]


def test_the_url_brings_a_view_back_and_back_undoes_a_step(show):
    page = show(phased_profile())
    page.pick_thread("main")
    page.drag_range(0.25, 0.75)
    page.invert()
    page.search("a&i=n")
    before_zoom = page.frames()
    page.zoom("render")
    assert page.frames() != before_zoom
    again = show(phased_profile(), page.state())
    assert again.frames() == page.frames()
    assert again.page.input_value("#search") == "a&i=n"
    page.page.go_back()
    assert page.frames() == before_zoom


@pytest.mark.parametrize(
    "state",
    [
        "view=constructor&sort=__proto__&theme=x&thread=gone&zoom=a.b&fn=c&range=x-y",
        "range=2-1&zoom=%",
        "range=50-60",
    ],
)
def test_a_url_that_fits_nothing_shows_everything(show, state):
    page = show(phased_profile(), state)
    assert page.frame("all").samples == 200
    page.open_view("functions")
    assert page.text("relatives").startswith("parse")


def test_hostile_names_stay_text_in_lanes_tables_and_the_url(show):
    profile = hostile_profile()
    add_run(profile, HOSTILE_THREAD, [native(HOSTILE_NAMES[0])], 0, 10)
    page = show(profile, "view=functions")
    assert f"{HOSTILE_THREAD.process}: {HOSTILE_THREAD.name}" in page.lanes()
    assert {row[2] for row in page.rows("function-rows")} == set(HOSTILE_NAMES)
    page.pick_thread(HOSTILE_THREAD.name)
    page.open_view("quality")
    assert HOSTILE_THREAD.name in [row[0] for row in page.rows("thread-quality")]
    assert page.page.locator("img, i").count() == 0
    again = show(profile, page.state())
    again.open_view("graph")
    assert again.frame(HOSTILE_THREAD.name).samples == 4


def test_nothing_overflows_a_phone(show):
    page = show(wall_profile())
    page.resize(380, 700)
    for view in "graph", "functions", "quality":
        page.open_view(view)
        page.settle()
        assert page.page.evaluate("document.documentElement.scrollWidth") == 380


def test_back_undoes_a_whole_search_and_no_more(show):
    page = show(mixed_profile())
    page.zoom("work")
    zoomed = page.state()
    page.press("/", *"hash")
    page.page.go_back()
    assert (page.state(), page.page.input_value("#search")) == (zoomed, "")
    page.page.go_back()
    page.press("/", *"run")
    page.page.go_back()
    assert (page.state(), page.names(depth=0)) == ("", ["all"])


def test_search_finds_files_and_leads_out_of_the_zoom_and_into_narrow_frames(show):
    profile = mixed_profile()
    profile.add(MAIN, Stack((native("main", 0x1100), native("tiny"), native("needle"))), 1000)
    page = show(profile)
    assert (page.search("app.js"), page.search("srv"), page.search("srv/")) == (0.4, 0, 0.4)
    page.zoom("work")
    assert page.text("matched") == "40.0% matched, 40.0% outside the zoom"
    page.press("n")
    assert page.text("details").startswith("render")
    assert "render" in page.names()
    page.search("needle")
    page.page.click("#next-match")
    assert page.width_share("needle") == 1


def test_the_pickers_shares_follow_the_range(show):
    page = show(phased_profile(), "range=1.5-1.9")
    assert page.thread_choices() == ["All threads · 100.0%", "main · 50.0%", "worker · 50.0%"]


def test_idle_threads_can_be_hidden_even_within_a_crowd(show):
    profile, polling = wall_profile(), [native("pool"), native("epoll_wait", module=LIBC)]
    for tid in range(200, 220):
        frames = polling if tid > 200 else [native("stuck")]
        add_wait(profile, Thread(100, tid, "app", "pool"), frames, "[sleeping]", 0, 2000)
    page = show(profile)
    assert "pool, idle (19 threads)" in page.lanes()
    page.press("h")
    assert sorted(page.lanes()) == ["main", "pool", "worker"]
    assert page.width_share("stuck") == pytest.approx(1 / 3)
    assert "pool · 33.3%" in page.thread_choices()


def test_a_phone_shows_the_file_and_line_and_each_lanes_id(show):
    profile = phased_profile()
    deep = script("render_" * 20, "")._replace(file=f"/{'directory/' * 20}view.js")
    for tid in (4001, 4002):
        add_run(profile, Thread(100, tid, "app", "http-nio-8080-exec-long"), [deep], 0, 2000)
    page = show(profile)
    page.resize(360, 700)
    page.zoom(deep.function)
    for text, within in (("view.js:10", "#footer"), ("(tid 4002)", "#lane-names")):
        inner, outer = (
            page.page.locator(each).bounding_box()
            for each in (f"{within} span:text-is('{text}')", within)
        )
        for start, size in (("x", "width"), ("y", "height")):
            assert outer[start] <= inner[start] <= outer[start] + outer[size] - inner[size], text
