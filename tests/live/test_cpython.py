"""Python frames of processes that were started with no flags."""

import functools
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.live.chains import is_possible
from tests.live.chance import fewest_hits
from tests.live.recording import assert_share, count, record_workload
from tests.live.tools import needing, tool
from tests.live.workloads import WORKLOADS, build
from tidprof.profile.model import CodeKind

pytestmark = pytest.mark.xdist_group("cpython")

SHAPES = WORKLOADS / "python/shapes.py"
LOOP = "_PyEval_EvalFrameDefault"
# Debian's own, and conda-forge's.
VERSIONS = ("3.11", *(needing(f"python-3.{n}", f"3.{n}") for n in (8, 9, 10, 12, 13, 14, 15)))
RATE = 1999
THREAD = "Thread._bootstrap Thread._bootstrap_inner Thread.run run repeat"
WRAPPER = "passed_on.<locals>.wrapper"
EVENT_LOOP = (
    "run( Runner.run)? BaseEventLoop.run_until_complete BaseEventLoop.run_forever "
    "BaseEventLoop._run_once Handle._run"
)
# All the Python frames of nearly every sample.
CHAINS = {
    "callback": f"callback {WRAPPER} Scale.weigh Scale.weigh.<locals>.inner spin",
    "construct": f"construct (Scale.__init__|{WRAPPER} (Scale.)?größe) spin",
    "generators": "generators relay produce spin",
    "coroutines": f"coroutines {EVENT_LOOP} handle fetch spin",
    "throw": "throw pass_throw_on clean_up spin",
    "deep": "deep( descend){151} spin",
    "digest": "digest",
}
# These two link only some of the frames of a throw(), as their own tracebacks show.
THROWS = {
    "3.8": f"{THREAD} throw clean_up spin",
    "3.9": r"(\[unknown python\] )+pass_throw_on clean_up spin",
}


def python(version):
    # Debian's is stripped.
    return "/usr/bin/python3" if version == "3.11" else tool(f"python-{version}", "python")


@functools.cache
def record_shapes(version):
    shapes = ("callback", "construct", "generators+digest", "coroutines", "throw", "deep")
    # At this rate, BPF's time budget lets only one in ten of the deepest stacks be taken.
    return record_workload([python(version), SHAPES, 0.6, *shapes, *["too_deep"] * 4], rate=RATE)


def python_chain(line):
    return " ".join(frame[:-4] for frame in line.frames if frame.endswith("_[j]"))


def has_frames(pattern):
    return lambda line: re.fullmatch(pattern, python_chain(line))


def has_chain(shape):
    return has_frames(f"{THREAD} {CHAINS[shape]}")


def own_chains(shape):
    """Every way in which the script's own functions can be on this thread's stack."""
    below = {
        "callback": [f"{WRAPPER} Scale.weigh Scale.weigh.<locals>.inner"],
        "construct": ["Scale.__init__", f"{WRAPPER} Scale.größe", f"{WRAPPER} größe"],
        "generators": ["relay produce"],
        "coroutines": ["handle fetch"],
        "throw": ["pass_throw_on clean_up"],
        "deep": ["descend " * 151],
        "digest": [""],
    }
    chains = [f"run repeat {shape} {way} spin" for way in below[shape]]
    return [chain.split() for chain in (*chains, "run name_thread")]


def stacks_of(recorded, thread):
    stacks = Counter()
    for (owner, stack), weight in recorded.profile.stacks.items():
        if owner.name == thread:
            stacks[stack.frames] += weight.samples
    return stacks


def line_of(text):
    return 1 + [line.strip() for line in SHAPES.read_text().splitlines()].index(text)


@pytest.mark.parametrize("shape", CHAINS)
@pytest.mark.parametrize("version", VERSIONS)
def test_known_chain(version, shape):
    recorded = record_shapes(version)
    if shape == "throw" and version in THROWS:
        assert_share(recorded.of_thread(shape), has_frames(THROWS[version]), 0.99)
    else:
        assert_known_chain(recorded, shape)


def assert_known_chain(recorded, shape):
    lines = recorded.of_thread(shape)

    for thread, stack in recorded.profile.stacks:
        if thread.name == shape:
            own = [frame.function for frame in stack.frames if frame.file == str(SHAPES)]
            assert any(is_possible(own, chain, stack.cut) for chain in own_chains(shape)), own
    assert_share(lines, lambda line: not line.cut and python_chain(line).startswith(THREAD), 0.999)
    assert_share(lines, has_chain(shape), 0.99)


@pytest.mark.parametrize("version", VERSIONS)
def test_native_frames_are_in_their_places(version):
    recorded = record_shapes(version)
    sort = r"\[python[^ ]*" if version == "3.11" else r"list_sort[^ ]*"
    order = rf".* callback_\[j\] (.* )?{sort} (.* )?{LOOP}\S* {re.escape(WRAPPER)}_\[j\] .*"

    def is_in_order(line):
        return re.fullmatch(order, " ".join(f for f in line.frames if not f.endswith("_[i]")))

    assert_share(recorded.of_thread("callback"), is_in_order, 0.98)
    assert "cpython" in recorded.summary["sources"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_thread_without_the_gil_has_its_own_frames_above_its_c_code(version):
    stacks = stacks_of(record_shapes(version), "digest")

    def is_hashing(frames):
        names = [f.function if f.kind is CodeKind.INTERPRETED else f.module.name for f in frames]
        return re.search(r" digest (\S+ )*libcrypto", " ".join(names))

    hashing = sum(samples for frames, samples in stacks.items() if is_hashing(frames))
    assert hashing >= fewest_hits(stacks.total(), 0.99) > 200


@pytest.mark.parametrize("version", VERSIONS)
def test_files_lines_and_machinery(version):
    stacks = stacks_of(record_shapes(version), "generators")
    frames, _ = stacks.most_common(1)[0]
    shown = [frame for frame in frames if not frame.is_machinery]
    places = [(f.function, f.file, f.start_line, f.line) for f in shown if f.file == str(SHAPES)]
    spin = line_of("def spin(laps=300_000):")

    assert places[-4:-1] == [
        (name, str(SHAPES), line_of(f"def {name}():"), line_of(f"def {name}():") + offset)
        for name, offset in (("generators", 1), ("relay", 1), ("produce", 2))
    ]
    assert places[-1][2:] in [(spin, spin + 1), (spin, spin + 2)]
    assert not any(frame.function.startswith(LOOP) for frame in shown)
    assert version == "3.11" or any(frame.function.startswith("builtin_sum") for frame in shown)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stack_too_deep_to_note_keeps_its_inner_frames_and_says_so(version):
    def is_marked(line):
        chain = python_chain(line)
        is_inner = re.fullmatch(r"(\[unknown python\] )*(descend ){300,}spin", chain)
        return is_inner and (line.cut or chain.startswith("[unknown python]"))

    lines = record_shapes(version).of_thread("too_deep")
    assert_share([line for line in lines if line.holds("spin_[j]")], is_marked, 0.99)


@pytest.mark.parametrize("version", VERSIONS)
def test_no_impossible_chain_while_code_is_made_and_freed(version):
    recorded = record_workload([python(version), SHAPES, 2, "churn"], rate=RATE)
    possible = rf"{THREAD}( churn( <module>( outer_(\d+)( inner_\4( leaf_\4)?)?)?)?)?"
    lines = [line for line in recorded.of_thread("churn") if "repeat_[j]" in line.frames]

    assert_share(recorded.of_thread("churn"), lambda line: "repeat_[j]" in line.frames, 0.997)
    assert [line for line in lines if not re.fullmatch(possible, python_chain(line))] == []
    serials = set()
    for frames in stacks_of(recorded, "churn"):
        made = [frame for frame in frames if frame.file.startswith("made_")]
        assert len({frame.file for frame in made}) <= 1
        for frame in made[1:]:
            assert frame.file == f"made_{frame.function[-6:]}.py"
            assert 0 <= frame.line - frame.start_line <= 2 or frame.line == 0
            serials.add(frame.file)
    assert len(serials) > 200


@pytest.mark.parametrize(
    ("version", "switch"),
    [
        needing("python-3.12", "3.12", "perf"),
        needing("python-3.13", "3.13", "perf_jit"),
        needing("python-3.15", "3.15", "perf"),
    ],
)
def test_trampolines_are_merged(version, switch):
    recorded = record_workload([python(version), "-X", switch, SHAPES, 1, "callback"])
    Path(f"/tmp/jit-{recorded.summary['threads'][0]['pid']}.dump").unlink(missing_ok=True)
    frames = {frame for _, stack in recorded.profile.stacks for frame in stack.frames}

    assert_share(recorded.of_thread("callback"), has_chain("callback"), 0.99)
    # The main thread's first samples are named by the map alone.
    assert len({frame.identity for frame in frames if frame.function == "spin"}) == 1
    assert any(frame.line for frame in frames if frame.function == "spin")


@pytest.mark.needs("python-3.15")
def test_many_threads_a_forked_child_and_a_second_interpreter():
    recorded = record_workload([python("3.15"), WORKLOADS / "python/crowd.py"], "--children")
    chains = {
        "child": "<module> in_child work",
        "crowd": "<module> in_crowd work",
        "nested": "<module> in_first_interpreter Interpreter.exec <module> in_other_interpreter",
    }

    # The main thread gives itself these names, and so gives them to its process.
    for title, chain in chains.items():
        lines = [line for line in recorded.of_process(title) if line.thread == "MainThread"]
        assert_share(lines, lambda x, c=chain: python_chain(x) == c, 0.99)


def test_an_unknown_version_has_its_native_frames_and_shows_the_gap():
    recorded = record_workload([build("python/unknown_version.c")])

    assert_share(
        recorded.lines, lambda x: x.holds("main") and python_chain(x) == "[unknown python]", 0.99
    )
    assert "CPython 3.99.0 has changed its structures" in " ".join(recorded.profile.notes)


def test_no_runtimes():
    recorded = record_workload([python("3.11"), SHAPES, 0.6, "callback"], "--no-runtimes")

    assert_share(recorded.of_thread("callback"), lambda line: LOOP in line.frames, 0.998)
    assert count(recorded.lines, python_chain) == 0
    assert "cpython" not in recorded.summary["sources"]
