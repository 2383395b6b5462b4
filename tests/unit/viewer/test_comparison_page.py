"""The flame graph page with two profiles."""

import random

import pytest

from tests.consumers.browser import flame_graph
from tests.unit.formats.examples import HOSTILE_NAMES, MAIN, WORKER, native, profile_of, script
from tidprof.profile.comparison import compare
from tidprof.viewer import html


@pytest.fixture
def opened(browser, tmp_path):
    def opened(before, after, state=""):
        path = tmp_path / "diff.html"
        path.write_bytes(html.render_comparison(compare(before, after), [HOSTILE_NAMES[0]]))
        return flame_graph(path, browser, state)

    return opened


def test_colours_times_search_zoom_and_lines(opened):
    def profile(pid, line, gone, render):
        main, worker = (
            thread._replace(pid=pid, tid=pid + n) for n, thread in enumerate((MAIN, WORKER))
        )
        moved = script("render", "", line)._replace(start_line=line - 1)
        rows = (
            (main, [native("gone")], gone),
            (main, [moved], render),
            (worker, [native("steady")], gone + render),
        )
        return profile_of(*(row for row in rows if row[2]))

    sides = profile(100, 11, 400, 100), profile(200, 31, 0, 1000)
    with opened(*sides) as page:
        [(red, _, blue, _)] = page.colour("render")
        assert red > blue + 100
        [(red, _, blue, _)] = page.colour("gone")
        assert blue > red + 100
        assert page.width_share("gone") == pytest.approx(0.2)
        assert page.text("headline") == "Total: 10.00 s before, 20.00 s after: +100.0%"
        assert page.text("captions") == HOSTILE_NAMES[0]
        tooltip = page.hover("render")
        assert "/srv/app.js:30" in tooltip
        assert "here 1.00 s · 10.0% 10.00 s · 50.0% +40.0" in tooltip
        assert page.hover("steady").endswith("~+0.0")
        page.search("app.js")
        assert page.text("matched") == "10.0% → 50.0% matched"
        page.pick_thread("main")
        page.zoom("render")
        state = page.state()
    with opened(*sides, state) as page:
        assert page.names() == ["main", "render"]
        page.press("c")
        assert page.rows("function-rows")[0][:3] == ["1.00 s 20.0%", "10.00 s 100.0%", "+80.0"]
        assert "app.js:11 Hot lines after" in page.text("relatives")
        page.resize(360, 700)
        page.settle()
        assert page.page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("size", [3000, 3_000_000])
def test_the_table_has_every_function_with_the_terminals_verdicts(opened, size):
    dice = random.Random(size)

    def profile(spread):
        means = (size / 6 / rank for rank in range(1, 251))
        counts = (max(round(dice.gauss(mean, spread * mean**0.5)), 1) for mean in means)
        return profile_of(*((MAIN, [native(f"f{n}")], each) for n, each in enumerate(counts)))

    sides = profile(1), profile(4)
    expected = {each.name: each.own.is_real for each in compare(*sides).functions}
    assert 5 < sum(expected.values()) < 200
    with opened(*sides, "view=functions") as page:
        assert page.text("more-functions") == "Show more (50 left)"
        page.page.click("#more-functions")
        assert {row[6]: "~" not in row[2] for row in page.rows("function-rows")} == expected
