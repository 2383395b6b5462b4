import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.cli.top.controls import Controls
from tidprof.cli.top.drawing import plain_text, screen_lines
from tidprof.cli.top.keys import parse_keys
from tidprof.cli.top.window import Window
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.pipeline.batch import Batch, PackedSample, Usage
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.frame_pool import FramePool
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread

SECOND = 10**9
ONE, TWO, IDLE = (Thread(7, tid, "app", name) for tid, name in enumerate(["one", "[b]二", ""], 7))


def batch(thread, calls, tenths, runqueue_tenths=0):
    stack = Stack(tuple(Frame(name, CodeKind.NATIVE, Module("app")) for name in calls.split()))
    usage = Usage(1, thread, tenths * SECOND // 10, runqueue_tenths * SECOND // 10)
    pool = FramePool()
    return Batch(
        pool, [PackedSample(0, SECOND // 10, 1, thread, pool.pack(stack))] * tenths, [usage]
    )


def snapshot(*batches, present=(ONE, TWO, IDLE)):
    window = Window(0, 1)
    for each in batches:
        window.add(each)
    return window.close_interval(SECOND, Profile(100 * SECOND, SECOND // 10), frozenset(present))


def usual():
    return snapshot(
        batch(ONE, "main a leaf", 4),
        batch(ONE, "main b leaf a leaf deeper", 2),
        batch(ONE, "main b leaf", 1),
        batch(TWO, "main other", 2, runqueue_tenths=5),
    )


def functions(controls):
    rows = controls.view.functions.rows
    return [(r.frame.function, r.self_ns * 10 // SECOND, r.total_ns * 10 // SECOND) for r in rows]


def test_the_window_drops_its_oldest_interval():
    window = Window(0, 2)
    for second in (1, 2, 3):
        window.add(batch(ONE, f"f{second}", second, 1))
        last = window.close_interval(second * SECOND, Profile(50 * SECOND, 1), frozenset())
    assert {stack.frames[0].function for _, stack in last.profile.stacks} == {"f2", "f3"}
    assert (last.profile.start_ns, last.profile.duration_ns) == (48 * SECOND, 2 * SECOND)
    assert (last.profile.accounted_ns[ONE], last.runqueue_ns[ONE]) == (SECOND // 2, SECOND // 5)


def test_the_cursor_follows_its_thread_through_sorting_and_its_end():
    controls = Controls(usual(), FrameOptions())
    controls.press(["down", "down", "s"])
    assert [row.key for row in controls.view.threads.rows[1:]] == [TWO, ONE, IDLE]
    assert functions(controls) == [("other", 2, 2), ("main", 0, 2)]
    twin = TWO._replace(tid=99)
    controls.offer(snapshot(batch(TWO, "x", 1), batch(twin, "x", 1), present=[ONE]))
    assert controls.view.thread.name == "[b]二 (2 gone)"
    assert functions(controls) == [("x", 2, 2)]


def test_callers_split_a_recursive_functions_time_once():
    controls = Controls(usual(), FrameOptions())
    assert functions(controls)[0] == ("leaf", 5, 7)
    controls.press(["tab", "enter"])
    assert functions(controls) == [("a", 4, 6), ("b", 1, 1)]
    controls.press(["enter"])
    assert functions(controls) == [("main", 4, 4), ("leaf", 0, 2)]


def test_what_is_saved_is_what_was_shown_when_asked(tmp_path):
    controls, path = Controls(usual(), FrameOptions()), tmp_path / "saved.pb.gz"
    controls.press(["down", "w"])
    controls.offer(snapshot(batch(ONE, "later", 1)))
    controls.press([*str(path), "enter"])
    saved = pprof_reader.parse(path.read_bytes())
    assert sum(weight.samples for weight in saved.stacks.values()) == 7
    assert saved.accounted_ns == {ONE: 7 * SECOND // 10}
    assert functions(controls) == [("later", 1, 1)]


@pytest.mark.parametrize("path", ["-", "no/such/directory.html", "x" * 300 + ".html"])
def test_a_bad_path_can_be_corrected(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    controls = Controls(usual(), FrameOptions())
    controls.press(["w", *path, "enter"])
    assert controls.message.startswith("not saved")
    controls.press(["clear", "enter"])
    assert [file.suffix for file in tmp_path.iterdir()] == [".html"]


def test_names_are_not_markup():
    assert " [b]二\n" in plain_text(Controls(usual(), FrameOptions()).view)


def test_keys():
    data = b"q\x1b[A\x1bOB\x1b[6~\x1b[1;5C\x01\xff\xc3\xa9\r\x1b"
    assert parse_keys(data) == ["q", "up", "down", "page down", "é", "enter", "escape"]


KEYS = ["up", "down", "end", "page up", "tab", "enter", "escape", "backspace", *"s/pae二"]


@given(st.lists(st.sampled_from(KEYS)), st.integers(1, 120), st.integers(1, 30))
def test_any_keys_at_any_size_fill_the_screen_exactly(keys, width, height):
    controls = Controls(usual(), FrameOptions())
    controls.press(keys)
    lines = screen_lines(controls, False, width, height)
    assert len(lines) == height
    assert max(line.cell_len for line in lines) <= width
