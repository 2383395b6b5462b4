"""JavaScript frames of node processes, named from V8's own structures."""

import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.live.chains import UNNAMED, is_possible
from tests.live.chance import fewest_hits
from tests.live.recording import assert_share, count, record_cpu_seconds, record_workload, recording
from tests.live.releases import in_release
from tests.live.running import Running
from tests.live.tools import default_node, in_the_full_tier, needing, tool
from tests.live.workloads import WORKLOADS

DEBIANS_18 = in_the_full_tier("debian-18")
# The first has V8 in its executable, and the others in libnode.
WITH_SYMBOLS = ["static-node-20", *(needing(f"node-{number}") for number in (20, 22, 24, 26))]
NODES = [DEBIANS_18, *WITH_SYMBOLS]
OLDEST_AND_NEWEST = [*NODES[:2], NODES[-1]]
MAP_FLAGS = ("--perf-basic-prof", "--interpreted-frames-native-stack")
COLLECTOR = "(garbage collector)"
LINES_IN_FAMILY = {"outer": 4, "inner": 3, "tiny": 2}


def node_command(node):
    if node == "debian-18":
        return [*in_release("bookworm", "nodejs"), "node"]
    return [tool(node, "node").resolve()]


@pytest.fixture
def record(tmp_path):
    def record(program, script, *words, flags=(), options=()):
        command = [*program, *flags, WORKLOADS / "node" / script, *words]
        return record_workload(command, *options, cwd=tmp_path)

    return record


class Sampled(NamedTuple):
    frames: tuple
    cut: str
    samples: int


def stacks_of(recorded, is_wanted):
    stacks = recorded.profile.stacks.items()
    return [Sampled(s.frames, s.cut, w.samples) for (thread, s), w in stacks if is_wanted(thread)]


def main_stacks(recorded):
    return stacks_of(recorded, lambda thread: thread.tid == thread.pid)


def assert_possible(stack, chain, is_own):
    found = [frame.function for frame in stack.frames if frame.function == UNNAMED or is_own(frame)]
    assert is_possible(found, chain, stack.cut), (stack.cut, [f.function for f in stack.frames])


def names(frames, file=""):
    return [f.function for f in frames if f.kind in ("jit", "interpreted") and file in f.file]


def has(frames, prefix):
    return any(frame.function.startswith(prefix) for frame in frames)


def assert_chain(recorded):
    stacks = main_stacks(recorded)
    chain = ["(anonymous)", "top", "middle", "compare", "tiny"]
    for stack in stacks:
        assert_possible(stack, chain, lambda frame: frame.file.endswith("chain.js"))
    assert_share(stacks, lambda stack: names(stack.frames, "chain.js")[:3] == chain[:3], 0.975)
    assert_share(stacks, lambda stack: "compare" in names(stack.frames), 0.06)
    return stacks


def assert_called_by_the_sort(callers, cut):
    # Inlined in code that V8 has freed, middle is unnamed. `assert_chain` bounds how often.
    places = [place for place, name in enumerate(callers) if name in ("middle", UNNAMED)]
    assert "Builtins_ArrayPrototypeSort" in callers[places[0] :] if places else cut, callers


@pytest.mark.parametrize("node", WITH_SYMBOLS)
def test_a_chain_through_a_comparator(record, node):
    recorded = record(node_command(node), "chain.js", 3)
    stacks = assert_chain(recorded)
    assert "v8" in recorded.summary["sources"]
    assert not recorded.profile.notes
    extents = {"tiny": (4, 6), "compare": (8, 10), "middle": (12, 17), "top": (19, 26)}
    calls = {"Builtins_ArrayPrototypeSort": 15, "Builtins_JsonStringify": 16}
    lines, tiers = Counter(), set()
    for frames, cut, samples in stacks:
        functions = [frame.function for frame in frames]
        if "compare" in functions:
            assert_called_by_the_sort(functions[: functions.index("compare")], cut)
        for frame in (frame for frame in frames if frame.function in extents):
            first, last = extents[frame.function]
            assert (frame.file, frame.start_line) == (str(WORKLOADS / "node/chain.js"), first)
            assert first <= frame.line <= last or not frame.line
            tiers.add((frame.tier, frame.inlined))
            if frame.function == "middle":
                for builtin in calls.keys() & functions:
                    assert frame.line in (calls[builtin], 0)
                    lines[bool(frame.line)] += samples
    assert lines[True] >= fewest_hits(lines.total(), 0.98) > 0
    assert tiers >= {("interpreted", False), ("turbofan", False), ("turbofan", True)}
    assert_share(stacks, lambda stack: any(frame.is_machinery for frame in stack.frames), 0.98)


def is_in_a_lane(frame):
    return re.fullmatch(r"(lane|outer|inner|tiny)_\d+", frame.function)


@pytest.mark.parametrize("node", NODES)
def test_no_impossible_chain_under_collection_and_recompilation(record, node):
    flags = ("--expose-gc", "--allow-natives-syntax", "--no-compilation-cache")
    # A family lives 0.1 s, so one may die unread while the agent is busy with its start.
    recorded = record(
        node_command(node), "churn.js", 7, flags=(*flags, "--compact-on-every-full-gc")
    )
    stacks, families, tiers = main_stacks(recorded), set(), set()
    for stack in stacks:
        members = [f for f in stack.frames if re.fullmatch(r"(outer|inner|tiny)_\d+", f.function)]
        if not members:
            continue
        number = int(members[0].function.partition("_")[2])
        expected = {f"{kind}_{number}": line for kind, line in LINES_IN_FAMILY.items()}
        assert_possible(stack, [f"lane_{number % 7}", *expected], is_in_a_lane)
        for frame in members:
            assert frame.file == f"family_{number}.js"
            assert frame.start_line == expected[frame.function] + number % 5
            assert frame.line in (frame.start_line, 0)
            tiers.add(frame.tier)
        families.add(number)
    assert len(families) >= fewest_hits(recorded.truth["families"], 0.9) >= 5
    assert tiers >= {"interpreted", "baseline", "turbofan"}

    marking = "v8::internal::MarkCompactCollector::"
    collecting = [frames for frames, *_ in stacks if has(frames, marking)]
    assert {[f.function for f in frames].count(COLLECTOR) for frames in collecting} == {1}
    for frames, *_ in stacks:
        functions = [frame.function for frame in frames]
        assert COLLECTOR not in functions or not names(frames[functions.index(COLLECTOR) :])


def assert_cases(recorded):
    stacks = [stack for stack in main_stacks(recorded) if "spin" in names(stack.frames)]
    seen = set()
    for frames, *_ in stacks:
        assert names(frames).count("spin") == 1
        index = [frame.function for frame in frames].index("spin")
        # A stack that is cut at spin has no caller.
        if index and (caller := frames[index - 1]).named:
            case = recorded.truth[caller.file]
            assert (caller.function, caller.start_line) == (case["name"], case["line"])
            seen.add((caller.file, caller.line - caller.start_line))
    assert seen >= {(file, 1) for file in recorded.truth}
    return stacks


@pytest.mark.parametrize("node", NODES)
def test_names_scripts_and_lines(record, node):
    assert_cases(record(node_command(node), "names.js", 2))


@pytest.mark.parametrize("node", NODES)
def test_a_perf_map_names_the_same_functions_and_doubles_none(node, tmp_path):
    command = [*node_command(node), *MAP_FLAGS, WORKLOADS / "node/names.js", 2]
    with Running(*command, cwd=tmp_path) as workload:
        workload.await_line("ready")
        with (
            recording("-p", workload.pid) as merged,
            recording("-p", workload.pid, "--no-runtimes") as mapped,
        ):
            workload.send()
            merged.truth = workload.await_json()
    assert {"v8", "perf_map"} <= set(merged.summary["sources"])
    assert_cases(merged)

    def identities(recorded):
        # Only the callers of spin run for long enough to be in both.
        spinning = (frames for frames, *_ in main_stacks(recorded) if "spin" in names(frames))
        frames = (frame for frames in spinning for frame in frames)
        return {f.identity for f in frames if "case_" in f.file and f.function != "(anonymous)"}

    assert identities(merged) == identities(mapped)


@pytest.mark.parametrize("node", OLDEST_AND_NEWEST)
def test_each_worker_has_its_own_functions(node, tmp_path):
    with Running(*node_command(node), WORKLOADS / "node/workers.js", cwd=tmp_path) as workload:
        tids = workload.await_json() | workload.await_json()
        recorded = record_cpu_seconds(tids["apples"], 2.5, "-p", workload.pid)

    def is_in(name, frames):
        """The loops get inlined. Node 24's Maglev does not record where, and TurboFan does."""
        return name in names(frames) or any(f.is_uncertain and f.tier == "maglev" for f in frames)

    for name, other in (("apples", "pears"), ("pears", "apples")):
        own = stacks_of(recorded, lambda thread, name=name: thread.tid == tids[name])
        assert_share(own, lambda stack, name=name: is_in(name, stack.frames), 0.98)
        assert not any(other in names(stack.frames) for stack in own)


@pytest.mark.parametrize("node", OLDEST_AND_NEWEST)
def test_webassembly_never_gets_a_javascript_name(record, node):
    stacks = main_stacks(record(node_command(node), "split.js", 2, "wasm"))

    def is_in_the_module(stack):
        return "drive" in names(stack.frames) and stack.frames[-1].file.startswith("wasm://")

    assert_share(stacks, is_in_the_module, 0.92)
    assert all(names(frames).count("drive") <= 1 for frames, *_ in stacks)


def test_a_stripped_executable(record, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "node", default_node()], check=True)
    assert_chain(record([tmp_path / "node"], "chain.js", 3))


@pytest.mark.parametrize("node", [DEBIANS_18])
def test_a_stripped_library(record, node):
    stacks = assert_chain(record(node_command(node), "chain.js", 3))
    middles = {frame for stack in stacks for frame in stack.frames if frame.function == "middle"}

    assert {15, 16} <= {frame.line for frame in middles} <= {0, *range(12, 18)}


def test_an_unknown_version_falls_back_on_the_map(record, tmp_path):
    # V8 checks its own version, so only the symbol is changed: it is moved to the build number.
    node = Path(shutil.copy(default_node(), tmp_path / "node"))
    symbols = subprocess.check_output(["nm", "-D", node], text=True)
    minor, build = (
        struct.pack("<QQ", int(re.search(rf"(\w+) D \w+7Version6{part}_E", symbols)[1], 16), 4)
        for part in ("minor", "build")
    )
    node.write_bytes(node.read_bytes().replace(minor, build))

    recorded = record([node], "chain.js", 1, flags=MAP_FLAGS)
    assert re.search(r"V8 \d+\.\d{3} is not", recorded.tidprof.stderr)
    assert "v8" not in recorded.summary["sources"]
    assert_share(recorded.lines, lambda line: line.holds("top_[j]"), 0.85)


def test_no_runtimes(record):
    recorded = record([default_node()], "chain.js", 1, options=["--no-runtimes"])
    assert "v8" not in recorded.summary["sources"]
    assert count(recorded.lines, lambda line: line.holds("top_[j]")) == 0
    assert_share(recorded.lines, lambda line: line.holds("[unknown jit]_[j]"), 0.8)
