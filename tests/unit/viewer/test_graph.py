"""The flame graph and what surrounds it."""

import pytest

from tests.consumers.browser import FlameGraphPage
from tests.unit.formats.examples import (
    HOSTILE_NAMES,
    HOSTILE_THREAD,
    MAIN,
    WORKER,
    crowd_profile,
    hostile_profile,
    mixed_profile,
    native,
    profile_of,
    script,
)
from tidprof.profile.model import CodeKind, Module, Stack, Thread


def test_the_page_states_the_recording_and_its_quality(show):
    page = show(mixed_profile())
    assert page.text("title") == "app"
    assert page.text("headline").startswith(
        "100 samples in 2.00 s at 100 Hz · 2023-11-14 22:13:20 UTC"
    )
    assert "90.0% whole stacks (cut: no_rule 10)" in page.text("quality")
    assert (
        page.text("notes") == "2 notes on this profile: Run node with --perf-prof to name its code."
    )
    assert "native 30.0% kernel 30.0% JIT 30.0% interpreted 10.0%" in page.text("legend")


def test_a_click_zooms_and_reset_undoes_it(show):
    page = show(mixed_profile())
    assert page.names(depth=1) == ["main", "work", "[cut: no_rule]"]
    assert page.width_share("hash") == pytest.approx(0.2)
    page.zoom("work")
    assert page.names(depth=1) == ["work"]
    assert page.width_share("hash") == pytest.approx(2 / 3)
    assert "here 0 ms · 0.0% 300 ms · 30.0% everywhere 0 ms · 0.0% 300 ms" in page.text("details")
    page.reset_zoom()
    assert page.width_share("hash") == pytest.approx(0.2)


def test_search_highlights_and_counts_each_sample_once(show):
    page = show(mixed_profile())
    plain = page.colour("vfs_write")
    assert page.search("WRITE") == pytest.approx(0.3)
    assert {frame.name for frame in page.frames() if frame.matched} == {"write", "vfs_write"}
    assert page.colour("vfs_write") == page.colour("write") != plain
    assert page.search("/^(hash|run)$/") == pytest.approx(0.6)
    page.search("/(/")
    assert page.text("matched") == "not a valid regex"
    page.search("")
    assert page.colour("vfs_write") == plain


def test_picking_a_thread_narrows_graph_and_search(show):
    page = show(mixed_profile())
    assert page.thread_choices() == ["All threads · 100.0%", "main · 60.0%", "worker · 40.0%"]
    page.search("hash")
    page.pick_thread("worker")
    assert page.names(depth=1) == ["work", "[cut: no_rule]"]
    assert page.text("matched") == "50.0% matched"
    page.pick_thread("All threads")
    page.split_by_thread()
    assert page.names(depth=1) == ["main", "worker"]


def test_a_crowd_is_one_entry_and_a_few_namesakes_can_be_picked_singly(show):
    profile = crowd_profile(5000)
    for tid in 1, 2:
        profile.add(Thread(9, tid, "node", "js"), Stack((native(f"job{tid}"),)), 25 * 10**9, 2500)
    page = show(profile)
    assert sorted(page.thread_choices()) == [
        "All threads · 100.0%",
        "js (2 threads) · 50.0%",
        "js (tid 1) · 25.0%",
        "js (tid 2) · 25.0%",
        "pool (5,000 threads) · 50.0%",
    ]
    page.pick_thread("js (tid 2)")
    assert page.names(depth=1) == ["job2"]


def test_inverted_puts_the_running_functions_first(show):
    page = show(mixed_profile())
    page.invert()
    assert page.names(depth=1) == ["render", "vfs_write", "hash", "[libc.so.6+0x2f00]"]
    page.zoom("vfs_write")
    callers = [(frame.name, frame.samples) for frame in page.frames() if frame.depth == 3]
    assert callers == [("main", 20), ("work", 10)]


def test_tiers_share_one_node_and_show_their_split(show):
    page = show(mixed_profile())
    assert page.names().count("render") == 1
    tooltip = page.hover("render")
    assert "JIT · [jit] · 40 samples starts at /srv/app.js:10" in tooltip
    assert "turbofan 75.0% 75.0% ignition 25.0% 25.0%" in tooltip


def test_kinds_cuts_and_unnamed_frames_look_different(show):
    page = show(mixed_profile())
    [(red, green, blue, _)] = page.colour("render")
    assert green > max(red, blue)
    solid = [page.colour(name) for name in ("main", "vfs_write", "[cut: no_rule]")]
    greens = [green for [(_, green, _, _)] in solid]
    assert greens[0] > greens[1] + 20 > greens[2] + 40
    assert len(page.colour("[unknown jit]")) > 1


def test_hostile_names_stay_text(show):
    page = show(hostile_profile())
    assert set(page.names()) == {"all", *HOSTILE_NAMES}
    page.pick_thread(HOSTILE_THREAD.name)
    for name in HOSTILE_NAMES:
        assert page.hover(name).startswith(name)
        assert page.search(name) == 1
    page.zoom(HOSTILE_NAMES[0])
    assert page.text("details").startswith(HOSTILE_NAMES[0])
    assert page.page.title() == f"app, {HOSTILE_THREAD.process} · tidprof"
    assert page.page.locator("img, i").count() == 0


def test_the_deepest_frame_can_be_reached_and_zoomed(show):
    spine = [native(f"f{depth}") for depth in range(1100)]
    page = show(profile_of((MAIN, [*spine, native("a")], 3), (WORKER, [*spine, native("b")], 1)))
    page.zoom("b")
    assert (page.frame("b").depth, page.width_share("b")) == (1101, 1)
    assert all(alpha == 255 for *_, alpha in page.colour("b"))
    page.invert()
    assert page.names(depth=1101) == ["f0", "f0"]


def test_the_graph_follows_the_window(show):
    page = show(mixed_profile())
    before = page.frame("all").width
    page.resize(780, 500)
    assert page.frame("all").width == before - 500
    page.zoom("hash")
    assert page.width_share("hash") == 1


def test_an_empty_profile_says_what_to_try(show):
    page = show(profile_of())
    assert page.text("empty").startswith("No samples")
    assert page.frames() == []


def test_the_interpreter_is_hidden_until_all_frames_are_asked_for(show):
    assert show(mixed_profile()).text("interpreter") == ""
    loop = native("eval_loop", module=Module("python3"))._replace(is_machinery=True)
    outer, inner = (script(name, "", kind=CodeKind.INTERPRETED) for name in ("outer", "inner"))
    page = show(
        profile_of(
            (MAIN, [loop, outer, loop, inner, loop], 6),
            (MAIN, [loop, outer, loop, native("deflate")], 3),
            (MAIN, [loop, loop], 1),
        )
    )
    assert page.text("interpreter") == "All frames"
    page.press("m")
    assert page.names(depth=1) == ["eval_loop"]
    page.press("m")
    assert page.names() == ["all", "outer", "eval_loop", "inner", "deflate", "eval_loop"]
    assert "[interpreted]" in page.hover("inner")
    page.open_view("functions")
    assert page.rows("function-rows")[0][:3] == ["60 ms 60.0%", "60 ms 60.0%", "inner"]


def test_an_inlined_frame_says_so(show):
    page = show(profile_of((MAIN, [native("main"), native("tiny")._replace(inlined=True)], 1)))
    assert "inlined" in page.hover("tiny")
    assert "inlined" not in page.hover("main")


def collect_labels(page):
    page.page.evaluate(
        """() => {
            window.labels = [];
            const pen = document.getElementById("graph").getContext("2d");
            pen.fillText = (text) => labels.push(text);
        }"""
    )


def test_an_uncertain_leaf_says_so_in_the_graph_and_the_table(show):
    main, loop = native("main"), native("loop")
    doubted = loop._replace(is_uncertain=True)
    page = show(profile_of((MAIN, [main, doubted], 3), (MAIN, [main, loop], 1)))
    collect_labels(page)
    page.zoom("main")
    assert page.page.evaluate("labels.slice(-2)") == ["main", "loop (or code inlined here)"]
    assert "uncertain" in page.hover("loop")
    page.open_view("functions")
    assert [row[2] for row in page.rows("function-rows")] == ["loop uncertain 75.0%", "main"]


def test_a_narrow_frame_keeps_the_end_of_a_scoped_name(show):
    name = "void ns::(anonymous namespace)::Parser<std::pair<int, int>>::next(char const*) const"
    page = show(profile_of((MAIN, [native(name)], 1), (MAIN, [native("rest")], 11)))
    collect_labels(page)
    page.zoom(name)
    assert page.page.evaluate("labels.at(-1)") == name
    page.reset_zoom()
    assert page.page.evaluate("labels.at(-1)") == "ns::Parser::next"


@pytest.mark.tier("rest")
def test_more_frames_than_fit_in_sixteen_bits(show):
    stacks = [[native(f"f{row}_{depth}") for depth in range(660)] for row in range(100)]
    page = show(profile_of(*((MAIN, stack, 1) for stack in stacks), (MAIN, [native("last")], 100)))
    assert (page.search("last"), page.search("f99_659")) == (0.5, 0.005)


def test_a_browser_without_a_base64_decoder_for_bytes(show):
    page = show(mixed_profile())
    before = page.frames()
    page.page.add_init_script("delete Uint8Array.fromBase64")
    page.page.reload()
    assert FlameGraphPage(page.page).frames() == before
