"""Java frames of JVMs that were started with no profiling flag."""

import functools
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.live.chains import UNNAMED, is_possible
from tests.live.chance import most_hits
from tests.live.recording import assert_share, count, record_while_held_up, recording
from tests.live.running import Running
from tests.live.tools import needing, tool
from tests.live.workloads import WORKLOADS, build
from tidprof.formats.labels import UNCERTAIN_LABEL

JAVA = WORKLOADS / "java"
DEBIANS_VERSION = 17
VERSIONS = (DEBIANS_VERSION, needing("jdk-21", 21), needing("jdk-25", 25))
OLD_VERSIONS = (needing("jdk-8", 8), needing("jdk-11", 11))
# Compile in the foreground, so that what is compiled does not depend on the machine's load.
STEADY = ("-Xbatch", "-XX:CompileCommand=quiet", "-XX:+UseSerialGC")
OUTER, INLINED = "Sorting.outer(int, java.lang.String[])", "Sorting.inlined(int)"
SORTING = ("Java_Sorting_sort", "call_back", "call_stub", "Sorting.compare(int, int)")
# Without these, code between two safepoints may not say which inlined method it is of.
DESCRIBED = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints")
CHAIN = ("start_thread", "java.lang.Thread.run()", OUTER, INLINED, "Sorting.sort(int)", *SORTING)
_CALLS = (*STEADY, "-XX:TypeProfileWidth=0", "-XX:-Inline")
CALLS_FLAGS = {
    "compiled": _CALLS,
    "mixed": (*_CALLS, "-XX:TieredStopAtLevel=3", "-XX:CompileCommand=exclude,Calls::third"),
}
CHURN_FLAGS = (*STEADY, "-XX:ReservedCodeCacheSize=3m", "-XX:CompileThresholdScaling=0.1")
each_version = pytest.mark.parametrize("version", [*OLD_VERSIONS, *VERSIONS])
each_recent_version = pytest.mark.parametrize("version", VERSIONS)


def jdk_tool(version, name):
    if version == DEBIANS_VERSION:
        return next(Path("/usr/lib/jvm").glob(f"java-{version}-openjdk-*/bin/{name}"))
    return tool(f"jdk-{version}", name)


def compile_for_all(directory, *sources):
    options = "-Xlint:-options", "-source", "8", "-target", "8"
    subprocess.run([jdk_tool(17, "javac"), *options, "-d", directory, *sources], check=True)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    compile_for_all(directory, *(path for path in JAVA.glob("*.java") if path.stem != "Flight"))
    return directory


@functools.cache
def sorting_library():
    include = jdk_tool(17, "javac").parents[1] / "include"
    return build("java/sorting.c", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux")


def record(command, *options, prepare=lambda pid: None, **running):
    """The workload outlives the recording, as a server would."""
    with Running(*command, **running) as workload:
        workload.await_line("ready")
        prepare(workload.pid)
        with recording("-p", workload.pid, *options, rate=999) as recorded:
            workload.send()
            workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    recorded.busy = recorded.of_thread("busy")
    return recorded


def record_java(classes, version, *arguments, options=(), has_perf_map=False):
    def write_perf_map(pid):
        if has_perf_map:
            command = [jdk_tool(version, "jcmd"), str(pid), "Compiler.perfmap"]
            subprocess.run(command, check=True, capture_output=True)

    command = [jdk_tool(version, "java"), "-cp", classes, *arguments]
    return record(command, *options, prepare=write_perf_map, cwd=classes)


def name_of(frame):
    return re.sub(r"_\[[ji]\]$", "", frame)


def names(line):
    return [name_of(frame) for frame in line.user_frames]


def is_whole_with(*chain):
    def condition(line):
        remaining = iter(names(line))
        return not line.cut and all(name in remaining for name in chain)

    return condition


def frames_named(recorded, function):
    stacks = (stack for thread, stack in recorded.profile.stacks if thread.name == "busy")
    return {frame for stack in stacks for frame in stack.frames if frame.function == function}


def line_of(source, text):
    lines = (JAVA / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def assert_only_calls(lines, allowed, name_of):
    """In each stack, whole or cut, the workload's own methods are a run out of a true chain."""
    for line in lines:
        own = [short for name in names(line) if (short := name_of(name))]
        assert any(is_possible(own, chain, line.cut) for chain in allowed), line


@each_version
@pytest.mark.parametrize(
    ("flags", "tier"),
    [
        ((), None),
        (("-Xint",), "interpreted"),
        ((*STEADY, *DESCRIBED, "-XX:-TieredCompilation"), "c2"),
    ],
    ids=["no_flags", "interpreted", "optimised"],
)
def test_chain_through_a_native_callback(classes, version, flags, tier):
    recorded = record_java(classes, version, *flags, "Sorting", sorting_library(), 1)
    assert_true_sorting(recorded.busy)
    assert recorded.total("frame_pointer_stacks", "busy") <= most_hits(count(recorded.busy), 0.004)
    assert "hotspot" in recorded.summary["sources"]
    assert frames_named(recorded, "Workload$$Lambda.run()")
    for function, text in ((OUTER, "the call of inlined"), (INLINED, "the call of sort")):
        frames = frames_named(recorded, function)
        assert {frame.file for frame in frames} == {"Sorting.java"}
        assert line_of("Sorting.java", text) in {frame.line for frame in frames}
    if tier is not None:
        assert_share(recorded.busy, is_whole_with(SORTING[-1], "Sorting.weigh(int)"), 0.95)
        found = {(frame.tier, frame.inlined) for frame in frames_named(recorded, INLINED)}
        assert found == {(tier, tier == "c2")}


def assert_true_sorting(busy):
    assert_share(busy, is_whole_with(*CHAIN), 0.98)
    own = (OUTER, INLINED, "Sorting.sort(int)", SORTING[-1], "Sorting.weigh(int)")
    assert_only_calls(busy, [own], lambda name: name in (*own, UNNAMED) and name)


@each_version
@pytest.mark.parametrize("flags", CALLS_FLAGS.values(), ids=CALLS_FLAGS)
def test_prologues_stubs_and_adapters(classes, version, flags):
    assert_true_calls(record_java(classes, version, *flags, "Calls", 2).busy)


def assert_true_calls(busy):
    assert_share(busy, is_whole_with("start_thread", "Calls.lap()"), 0.97)
    ends = (("Left.second", "third"), ("Left.second", "copy"), ("Right.second", "third"))

    def name_of(name):
        match = re.match(r"Calls[.$]((?:Left\.|Right\.)?[a-z]+)\(", name)
        return match and match[1]

    assert_only_calls(busy, [("lap", "first", *end) for end in ends], name_of)
    assert count(busy, lambda line: names(line)[-1:] == ["vtable chunks"])


@each_version
def test_deoptimised_frame_keeps_its_inlined_method(classes, version):
    flags = (*STEADY, "-XX:-TieredCompilation", "-XX:CompileCommand=dontinline,Suspended::spin")
    recorded = record_java(classes, version, *flags, "Suspended", 1)
    chain = [f"Suspended.{name}(boolean)" for name in ("outer", "inlined", "spin")]
    assert_share(recorded.busy, is_whole_with(*chain), 0.98)
    found = {(frame.line, frame.tier, frame.inlined) for frame in frames_named(recorded, chain[1])}
    assert found == {(line_of("Suspended.java", "the call of spin"), "c2", True)}


def generations_in(lines):
    """Each stack must be of one copy of the class, under the caller that this copy has."""
    generations = set()
    for line in lines:
        text = ";".join(names(line))
        numbers = {int(number) for number in re.findall(r"Copy(\d+)\.", text)}
        generations |= numbers
        assert len(numbers) <= 1, text
        for number in numbers:
            assert ("Churn.even" if number % 2 else "Churn.odd") not in text, text
    return generations


@pytest.mark.tier("rest")
def test_code_that_jdk_17_frees_without_a_collection(classes):
    no_collections = ("-XX:+DisableExplicitGC", "-Xms1g", "-Xmn900m", "-XX:MetaspaceSize=200m")
    flags = (*CHURN_FLAGS, *no_collections, "-XX:SweeperThreshold=0.1")
    churn = jdk_tool(17, "java"), "-cp", classes, *flags, "Churn", 4
    recorded = record_while_held_up(churn, "--thread", "busy", pauses=20, running=0.1, stopped=0.2)

    assert len(generations_in(recorded.lines)) > 20


@each_version
def test_no_impossible_chain_while_code_and_classes_are_replaced(classes, version):
    flags = "-XX:+IgnoreUnrecognizedVMOptions", *CHURN_FLAGS
    busy = record_java(classes, version, *flags, "-Xmx32m", "Churn", 1.5).busy
    in_copies = [line for line in busy if re.search(r"Churn\.(even|odd)", str(line.frames))]
    assert_share(in_copies, is_whole_with("start_thread", "Churn.lap()"), 0.98)
    assert len(generations_in(busy)) > 20

    def name_of(name):
        match = re.match(r"Copy\d+\.(applyAsInt|middle|inner)\(", name)
        return name if name == UNNAMED else match and match[1]

    assert_only_calls(busy, [("applyAsInt", "middle", "inner")], name_of)


@each_recent_version
def test_perf_map_doubles_nothing(classes, version):
    arguments = (*STEADY, "-XX:+PreserveFramePointer", "Sorting", sorting_library(), 1)
    recorded = record_java(classes, version, *arguments, has_perf_map=True)
    assert_share(recorded.busy, is_whole_with(OUTER, INLINED, *SORTING), 0.98)
    assert all(names(line).count(SORTING[-1]) <= 1 for line in recorded.busy)
    frames = (frame for _, stack in recorded.profile.stacks for frame in stack.frames)
    assert len({frame.identity for frame in frames if frame.function == SORTING[-1]}) == 1


@pytest.mark.needs("jdk-21")
def test_no_runtimes_cuts_at_generated_code(classes):
    arguments = ("Sorting", sorting_library(), 1)
    recorded = record_java(classes, 21, *arguments, options=["--no-runtimes"])
    assert_share(recorded.busy, lambda x: x.cut and names(x)[:1] == ["[unknown jit]"], 0.98)
    assert "hotspot" not in recorded.summary["sources"]


@pytest.mark.needs("jdk-21")
def test_no_runtimes_goes_by_frame_pointers_and_the_perf_map(classes):
    arguments = (*STEADY, "-XX:+PreserveFramePointer", "Sorting", sorting_library(), 1)
    recorded = record_java(classes, 21, *arguments, options=["--no-runtimes"], has_perf_map=True)
    # The map is a snapshot, and only these two are compiled for good by then.
    chain = (OUTER, "Sorting.sort(int)", "Java_Sorting_sort", "call_back")
    assert_share(recorded.busy, is_whole_with(*chain), 0.98)
    assert "hotspot" not in recorded.summary["sources"]


def test_unknown_version_falls_back_and_says_so(tmp_path):
    program = shutil.copy(build("java/stranger.c", "-rdynamic"), tmp_path / "jvm")
    recorded = record([program])
    assert_share(recorded.lines, is_whole_with("main", "spin"), 0.96)
    assert any("HotSpot 99 is not a known version" in note for note in recorded.profile.notes)


def leaf_is(function):
    return lambda line: name_of(line.user_leaf) == function


@each_recent_version
@pytest.mark.parametrize("collector", ["G1", "Z"])
def test_a_loop_that_was_inlined_has_its_own_time(classes, version, collector):
    arguments = "-Xbatch", f"-XX:+Use{collector}GC", "Inlining", "loop", 0.6
    recorded = record_java(classes, version, *arguments)

    assert_share(recorded.busy, leaf_is("Inlining.hash(int)"), 0.95)
    assert any(frame.inlined for frame in frames_named(recorded, "Inlining.hash(int)"))
    assert frames_named(recorded, "Inlining$$Lambda.run()")
    assert not [note for note in recorded.summary["notes"] if "DebugNonSafepoints" in note]


@pytest.mark.parametrize(
    ("collector", "shape", "method", "least_named"),
    [("G1", "straight", "stir(long)", 0.75), ("Serial", "loop", "hash(int)", 0.9)],
)
def test_a_leaf_that_cannot_be_known_is_marked_and_the_advice_helps(
    classes, collector, shape, method, least_named
):
    arguments = "-Xbatch", f"-XX:+Use{collector}GC", "Inlining", shape, 0.6
    hot = leaf_is(f"Inlining.{method}")
    recorded = record_java(classes, DEBIANS_VERSION, *arguments)

    assert_share(recorded.busy, lambda line: hot(line) or UNCERTAIN_LABEL in line.frames, 0.98)
    assert recorded.summary["total"]["uncertain_leaf_seconds"] > 0.3
    assert [note for note in recorded.summary["notes"] if " ".join(DESCRIBED) in note]

    described = record_java(classes, DEBIANS_VERSION, *DESCRIBED, *arguments)
    assert_share(described.busy, lambda line: hot(line) or UNCERTAIN_LABEL in line.frames, 0.9)
    assert_share(described.busy, hot, least_named)
    assert not [note for note in described.summary["notes"] if "DebugNonSafepoints" in note]


@pytest.mark.parametrize(
    ("flags", "least"), [((), 0.98), (DESCRIBED, 0.9)], ids=["plain", "advised"]
)
def test_code_whose_scopes_c2_lost_is_not_given_to_the_caller(classes, flags, least):
    # Even with the flag, C2 records nothing past the first division. A processor that lets the
    # timer in only after a division has no sample in code with a record.
    arguments = *flags, "-Xbatch", "-XX:+UseG1GC", "Inlining", "divisions", 0.6
    hot = leaf_is("Inlining.divide(long)")
    recorded = record_java(classes, DEBIANS_VERSION, *arguments)

    assert_share(recorded.busy, lambda line: hot(line) or UNCERTAIN_LABEL in line.frames, least)
    is_advised = any("DebugNonSafepoints" in note for note in recorded.summary["notes"])
    assert is_advised == (not flags)
