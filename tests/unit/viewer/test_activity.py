"""Lanes, ranges and waits."""

import pytest

from tests.unit.formats.examples import (
    WORKER,
    mixed_profile,
    native,
    profile_of,
)
from tests.unit.formats.timelines import add_run, phased_profile, wall_profile
from tidprof.profile.model import Thread


def load(page, lane, share):
    """How much of the lane's height is painted, and in which colour at its bottom."""
    painted = [pixel for pixel in page.lane_colours(lane, share) if pixel[3] > 128]
    return len(painted) / 17, painted[-1][:3] if painted else None


def test_lanes_show_when_each_thread_ran_and_in_what_kind_of_code(show):
    profile = phased_profile()
    for start in range(0, 1000, 20):
        add_run(profile, WORKER, [native("poll")], start, start + 10)
    profile.duration_ns *= 50
    assert load(show(profile), "worker", 0.005)[0] == pytest.approx(0.5, abs=0.1)

    page = show(phased_profile())
    assert page.lanes() == ["main", "worker"]
    heights = [load(page, lane, at)[0] for lane in page.lanes() for at in (0.2, 0.5, 0.85)]
    assert heights == [1, 0, 1, 0, 0, 1]
    red, green, _ = load(page, "main", 0.2)[1]
    assert red > green
    red, green, _ = load(page, "main", 0.85)[1]
    assert green > red


def test_a_dragged_range_narrows_the_graph_and_the_table(show):
    page = show(phased_profile())
    page.drag_range(0.9025, 0.4975)
    samples = {frame.name: frame.samples for frame in page.frames()}
    assert samples == {"all": 92, "main": 61, "render": 61, "work": 31, "hash": 31}
    page.page.click("#lane-names >> text=worker")
    assert page.names(depth=1) == ["work"]
    page.open_view("functions")
    assert [row[:3] for row in page.rows("function-rows")] == [
        ["310 ms 100.0%", "310 ms 100.0%", "hash"],
        ["", "310 ms 100.0%", "work"],
    ]
    page.drag_range(0.1, 0.2)
    assert page.rows("function-rows") == []
    assert page.text("nothing") == "These threads have no samples in this range."
    page.page.click("#whole-time")
    assert page.rows("function-rows")[0][0] == "400 ms 100.0%"


def test_without_sample_times_there_is_no_activity_and_no_range(show):
    page = show(mixed_profile(), "range=0.1-0.2")
    assert page.text("activity") == ""
    assert page.frame("all").samples == 100


def test_the_quietest_of_many_threads_share_a_lane(show):
    profile = profile_of()
    for tid in range(150):
        start = 1000 if tid == 149 else 0
        add_run(
            profile, Thread(1, tid, "app", f"t{tid}"), [native("f")], start, start + 1600 - 10 * tid
        )
    page = show(profile)
    assert page.lanes()[-2:] == ["t98", "other threads"]
    assert load(page, "other threads", 0.01)[0] == 1
    assert page.lane_colours("other threads", 0.52) != page.lane_colours("other threads", 0.9)


def test_a_wait_counts_for_its_part_in_the_range(show):
    page = show(wall_profile())
    assert page.width_share("[sleeping]") == pytest.approx(0.5)
    assert "waiting for CPU 7.5% uninterruptible 30.0% sleeping 50.0%" in page.text("legend")
    assert (
        len({load(page, "main", 0.5)[1], load(page, "main", 0.9)[1], load(page, "worker", 0.5)[1]})
        == 3
    )
    page = show(wall_profile(), "range=1.4-1.8")
    waits = ["[sleeping]", "[uninterruptible]", "[waiting for CPU]"]
    assert [page.width_share(name) for name in waits] == pytest.approx([4 / 8, 3 / 8, 1 / 8])
    assert "compute" not in page.names()


def test_a_wait_is_the_self_time_of_the_code_that_waited(show):
    page = show(wall_profile())
    assert "here 1.50 s · 37.5% 1.50 s · 37.5%" in page.hover("save")
    page.open_view("functions")
    own = [(row[2], row[0]) for row in page.rows("function-rows") if row[0]]
    assert own == [("work", "2.00 s 50.0%"), ("save", "1.50 s 37.5%"), ("compute", "500 ms 12.5%")]


def test_a_light_load_is_magnified_and_the_scale_says_so(show):
    profile = profile_of()
    profile.duration_ns = 500 * 10**9
    for start in range(0, 500_000, 100):
        add_run(profile, WORKER, [native("poll")], start, start + 10)
    page = show(profile)
    assert page.text("lane-scale") == "full lane: 20% of the time"
    assert load(page, "worker", 0.5)[0] == pytest.approx(0.5, abs=0.1)
