"""Ruby's frames and threads, with and without YJIT, in processes that have no flag for tidprof."""

import functools
import subprocess

import pytest

from tests.live import scripts
from tests.live.recording import assert_share, count, recording
from tests.live.releases import in_release
from tests.live.running import Running, run_tidprof
from tests.live.test_dump import dump
from tests.live.tools import in_the_full_tier, needing, tool
from tests.live.workloads import WORKLOADS
from tidprof.profile.model import CodeKind

pytestmark = pytest.mark.xdist_group("ruby")

SHAPES = WORKLOADS / "ruby/shapes.rb"
# Debian's are stripped. Its 3.3, and conda-forge's 3.2, were built without YJIT.
WITH_YJIT = (
    "3.1 --yjit",
    *(needing(f"ruby-{version}", f"{version} --yjit") for version in ("3.3", "3.4", "4.0")),
)
RUBIES = (
    *WITH_YJIT,
    *map(in_the_full_tier, ("3.1", "trixie")),
    *(needing(f"ruby-{version}", version) for version in ("3.2", "3.3", "3.4", "4.0")),
)
THREAD = "block (2 levels) in <main>; Shapes#repeat"
SORT, SPIN = "Enumerable#sort_by; Array#each", "Tools.spin; Tools.stir"
CHAINS = {
    "callback": f"{THREAD}; Shapes#callback; Parcel#größe; {SORT}; block in Parcel#größe; "
    f"Weighing#weigh; {SPIN}",
    "fibre": "Enumerator#each; Enumerator::Generator#each; block in Shapes#fibre; Shapes#produce; "
    f"Kernel#loop; block in Shapes#produce; {SPIN}",
    "deep": f"{THREAD}; Shapes#deep; {'Shapes#descend; ' * 151}{SPIN}",
    "churn": f"{THREAD}; Shapes#churn; block in Shapes#churn; Kind#outer; {SORT}; "
    f"block in Kind#outer; Kind#inner; {SPIN}",
}
SLEEPER = "a sleeper with a long name"
line_of = functools.partial(scripts.line_of, SHAPES)


def ruby(which):
    version, *flags = which.split()
    if version == "trixie":
        return [*in_release("trixie", "ruby"), "ruby"]
    return ["ruby" if version == "3.1" else tool(f"ruby-{version}", "ruby"), *flags]


@functools.cache
def record_shapes(which):
    command = *ruby(which), SHAPES, 0.5, *CHAINS
    return scripts.stacks_of(scripts.record_until_done(command, rate=1999))


def of_shape(stacks, shape):
    return [stack for stack in stacks if stack.thread == f"worker-of-the-{shape}-shape"]


def assert_known_chain(stacks, shape):
    chain = CHAINS[shape].split("; ")
    others = [[*THREAD.split("; "), "Shapes#fibre"]] if shape == "fibre" else []
    scripts.assert_possible(of_shape(stacks, shape), [chain, *others])
    scripts.assert_mostly(of_shape(stacks, shape), chain, 0.95 if shape == "deep" else 0.97)


@pytest.mark.parametrize("shape", ["callback", "fibre", "deep"])
@pytest.mark.parametrize("which", RUBIES)
def test_known_chain(which, shape):
    assert_known_chain(record_shapes(which), shape)


@pytest.mark.parametrize("which", RUBIES)
def test_no_impossible_chain_under_collection_and_recompilation(which):
    stacks = of_shape(record_shapes(which), "churn")
    # Compiling a generation, and a native method's call for it, come before that has a frame.
    running = [stack for stack in stacks if "Module#class_eval" not in stack.names]

    scripts.assert_possible(running, [CHAINS["churn"].split("; ")])
    assert_share(stacks, lambda x: not x.cut and "Shapes#repeat" in x.names, 0.99)
    assert len({frame.function for stack in stacks for frame in stack.frames}) > 50
    assert count(stacks, lambda stack: "Kind#inner" in stack.names) > 20


@pytest.mark.parametrize("which", RUBIES)
def test_files_lines_and_native_frames(which):
    stacks = [
        x for x in of_shape(record_shapes(which), "callback") if x.names[-1:] == ("Tools.spin",)
    ]
    frames = max(stacks, key=lambda stack: stack.samples).frames
    places = {f.function: (f.start_line, f.line) for f in frames if f.file == str(SHAPES)}
    names = [frame.function for frame in frames]
    between = frames[names.index("Enumerable#sort_by") + 1 : names.index("block in Parcel#größe")]

    for name, start in (("Weighing#weigh", "def weigh(item)"), ("Parcel#größe", "def größe")):
        assert places[name] == (line_of(start), line_of(start) + 1)
    assert sum(frame.kind is CodeKind.NATIVE for frame in between) > 3
    assert which.startswith(("3.1", "trixie")) or between[0].function == "enum_sort_by"


@pytest.mark.parametrize("which", WITH_YJIT)
def test_compiled_code_is_its_method(which):
    def is_compiled(stack):
        return [frame for frame in stack.frames if frame.is_of_language][-1].tier == "yjit"

    stacks = of_shape(record_shapes(which), "callback")
    assert_share(
        [x for x in stacks if x.names[-1:] in (("Tools.spin",), ("Tools.stir",))], is_compiled, 0.9
    )


@pytest.mark.parametrize("which", [WITH_YJIT[0], *RUBIES[5:]])
def test_blocked_threads_in_a_dump_and_in_wall_mode(which):
    with Running(*ruby(which), SHAPES, 0.1, "callback") as workload:
        workload.send()
        workload.await_json()
        dumped = dump("-p", workload.pid, "--hide-native")
        (main,) = dump("-t", workload.pid, "--hide-native").values()
        options = "--mode", "wall", "--thread", "a sleeper with a long*", "-d", 0.3
        with recording("-p", workload.pid, *options) as recorded:
            pass
        doctor = run_tidprof("doctor", "-p", workload.pid).stdout
    places = [(frame["function"], frame["line"]) for frame in main["frames"]]
    waits = {(stack.thread, stack.names[-1]) for stack in scripts.stacks_of(recorded)}

    assert [name for name, _ in places[:2]] == ["IO#gets", "block in Shapes#rest"]
    assert places[-2:] == [
        ("Shapes#rest", line_of("def rest") + 1),
        ("<main>", line_of("Shapes.new.rest")),
    ]
    assert dumped[SLEEPER]["frames"][0]["function"] == "Kernel#sleep"
    assert waits == {(SLEEPER, "Kernel#sleep")}
    assert "the structures of Ruby " in doctor


@pytest.mark.parametrize("which", [RUBIES[4], RUBIES[-1]])
def test_the_lines_of_a_long_method_are_rubys_own(which, tmp_path):
    """Its tables have another form beyond the first instructions."""
    steps = "".join(f"  x = [x, {number}].max\n" for number in range(400))
    script = f"def long(x)\n{steps}  puts caller_locations(0)[0].lineno; $stdout.flush; gets\nend\n"
    (tmp_path / "long.rb").write_text(f"{script}long(0)\n")
    with Running(*ruby(which), tmp_path / "long.rb", stderr=subprocess.DEVNULL) as workload:
        own = int(workload.await_line())
        (dumped,) = dump("-t", workload.pid, "--hide-native").values()

    assert [f["line"] for f in dumped["frames"] if f["function"] == "Object#long"] == [own]
