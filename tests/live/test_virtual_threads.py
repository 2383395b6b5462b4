"""Running virtual threads, whose callers lie in the Java heap."""

import pytest

from tests.live.chance import most_hits
from tests.live.recording import assert_share, count
from tests.live.test_hotspot import JAVA, compile_for_all, names, record_java
from tests.live.tools import needing

HANDLERS = {
    "Virtual.handleCheckout()": ("Virtual.checkout()", 30),
    "Virtual.handleSearch()": ("Virtual.search()", 20),
}
ENTRY = "jdk.internal.vm.Continuation.enterSpecial"
# A small chunk of compiled frames comes back whole, unless the JVM keeps frame pointers.
FRAME_BY_FRAME = "-XX:+PreserveFramePointer"
FLAGS = {
    "interpreted": ("-Xint",),
    "compiled": (FRAME_BY_FRAME, "-Xmx16m"),
    "mixed": ("-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Virtual::work"),
    "wide references": (FRAME_BY_FRAME, "-XX:+UseParallelGC", "-XX:-UseCompressedOops", "-Xmn2m"),
    "zgc": (FRAME_BY_FRAME, "-XX:+UseZGC", "-Xmx64m"),
    "generational zgc": (FRAME_BY_FRAME, "-XX:+UseZGC", "-XX:+ZGenerational", "-Xmx64m"),
}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    compile_for_all(directory, JAVA / "Virtual.java")
    return directory


def record_carriers(classes, version, flags, laps, *options):
    recorded = record_java(classes, version, *flags, "Virtual", 2, laps, options=options)
    recorded.busy = [line for line in recorded.lines if line.thread.startswith("ForkJoinPool")]
    return recorded


def is_working(line):
    return bool({"Virtual.checkout()", "Virtual.search()"} & set(names(line)))


def assert_none_false(lines):
    for line in lines:
        found = names(line)
        handlers = [name for name in found if name in HANDLERS]
        depth = found.count("Virtual.descend(boolean, int)")
        assert len(handlers) <= 1, line
        assert sum(".yield0(" in name for name in found) <= 1, line
        if line.cut or not (handlers or depth):
            continue
        leaf, full_depth = HANDLERS[handlers[0]]
        assert sum(name.startswith(ENTRY) for name in found) == 1, line
        is_deepest = any(name.startswith("Virtual.work(") for name in found)
        assert depth == full_depth if is_deepest else depth <= full_depth, line
        assert leaf in found or not is_working(line), line


def assert_whole_and_true(classes, version, flags):
    lines = record_carriers(classes, version, flags, 100_000).busy
    assert_none_false(lines)
    working = list(filter(is_working, lines))
    assert_share(working, lambda line: not line.cut, 0.95)
    for handler, share in zip(HANDLERS, (0.8, 0.3), strict=True):
        assert count(working, lambda line, h=handler: h in names(line)) <= most_hits(
            count(working), share
        )


@pytest.mark.needs("jdk-25")
def test_callers_are_found_in_the_heap(classes):
    assert_whole_and_true(classes, 25, FLAGS["mixed"])


@pytest.mark.tier("rest")
@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("version", [needing("jdk-21", 21), needing("jdk-25", 25)])
def test_in_each_tier_and_under_each_kind_of_reference(classes, version, flags):
    assert_whole_and_true(classes, version, FLAGS[flags])


@pytest.mark.tier("rest")
@pytest.mark.parametrize("version", [needing("jdk-21", 21), needing("jdk-25", 25)])
def test_a_thread_that_is_caught_yielding_is_cut_with_a_reason_of_its_own(classes, version):
    lines = record_carriers(classes, version, FLAGS["interpreted"], 300).busy
    assert_none_false(lines)
    assert_share(
        [line for line in lines if line.cut], lambda x: x.cut == "callers_on_heap", 0.95, 30
    )


@pytest.mark.tier("rest")
@pytest.mark.needs("jdk-21")
def test_a_wall_profile_says_that_it_lacks_their_waits(classes):
    notes = record_carriers(classes, 21, (), 100_000, "--mode", "wall").summary["notes"]
    assert any("virtual threads" in note and "Thread.dump_to_file" in note for note in notes)
