"""JavaScript, WebAssembly and asm.js in SpiderMonkey, with no flags and with its jitdump."""

import functools
import os
import sys
import tempfile

import pytest

from tests.live import javascript
from tests.live.browsers import firefox
from tests.live.javascript import DIRECTORY, SHAPES, line_of, main_thread, of_shape
from tests.live.recording import assert_share, count, record_cpu_seconds, recording
from tests.live.releases import in_release
from tests.live.running import Running, run_tidprof
from tests.live.scripts import record_until_done
from tests.live.test_dump import dump
from tests.live.tools import in_the_full_tier, installed, needing, tool
from tidprof.profile.model import CodeKind

pytestmark = pytest.mark.xdist_group("spidermonkey")

SHELLS = ("js102", in_the_full_tier("js128"), needing("pythonmonkey"))
WITH_ASM_JS = SHELLS[:2]
JS128 = "/usr/lib/x86_64-linux-gnu/mozjs-128/js128"


def steady_shapes(engine):
    return "callback", "inlined", "wasm", "python" if engine == "pythonmonkey" else "asm"


def command(engine, flags=()):
    if engine == "pythonmonkey":
        return [sys.executable, DIRECTORY / "python_monkey.py", installed(engine)]
    shell = [*in_release("trixie", "libmozjs-128-dev"), JS128] if engine == "js128" else [engine]
    return [*shell, *flags, "-f", SHAPES, DIRECTORY / "shell.js"]


def record(engine, seconds, *shapes, flags=(), options=(), rate=999, **variables):
    words = *command(engine, flags), seconds, *shapes
    return main_thread(record_until_done(words, *options, rate=rate, env=os.environ | variables))


@functools.cache
def record_steady(engine):
    return record(engine, 0.8, *steady_shapes(engine))


@pytest.mark.parametrize("engine", SHELLS)
def test_known_chains(engine):
    javascript.assert_known_chains(record_steady(engine), steady_shapes(engine))


@pytest.mark.parametrize("engine", SHELLS)
def test_native_frames_are_in_their_places(engine):
    def calls_back_through_native_code(stack):
        names = [frame.function for frame in stack.frames]
        between = stack.frames[names.index("middle") : names.index("weigh")]
        return sum(frame.kind is CodeKind.NATIVE and bool(frame.address) for frame in between) > 2

    stacks = [stack for stack in record_steady(engine) if "weigh" in stack.names]
    assert_share([x for x in stacks if "middle" in x.names], calls_back_through_native_code, 1)


@pytest.mark.parametrize("engine", SHELLS)
def test_inlined_functions_with_their_lines(engine):
    stacks = [x for x in of_shape(record_steady(engine), "inlined") if "closure" in x.names]
    inlined = [x for x in stacks if any(f.inlined and f.function == "pass" for f in x.frames)]
    frames = max(inlined, key=lambda stack: stack.samples).frames
    places = {f.function: (f.start_line, f.line) for f in frames if f.file == str(SHAPES)}

    assert {frame.tier for frame in frames if frame.inlined} == {"ion"}
    for start in ("function relay(laps) {", "function pass(work, laps) {"):
        assert places[start[9:].partition("(")[0]] == (line_of(start), line_of(start) + 1)


@pytest.mark.parametrize("engine", SHELLS)
def test_webassembly_by_function(engine):
    javascript.assert_three_to_one(of_shape(record_steady(engine), "wasm"))


@pytest.mark.parametrize("engine", WITH_ASM_JS)
def test_asm_js_by_function(engine):
    javascript.assert_three_to_one(of_shape(record_steady(engine), "asm"))


@pytest.mark.needs("pythonmonkey")
def test_python_and_javascript_take_turns_in_one_stack():
    def is_in_order(stack):
        names = [frame.function for frame in stack.frames if frame.is_of_language]
        return names == ["<module>", "start", "run", "python", "in_python", "spin"]

    assert_share(of_shape(record_steady("pythonmonkey"), "python"), is_in_order, 0.98)


@pytest.mark.parametrize(
    ("tier", "flag", "option"),
    [
        ("interpreted", "--no-blinterp", "baselineInterpreter"),
        ("baseline interpreter", "--no-baseline", "baselineJit"),
        ("baseline", "--no-ion", "ion"),
    ],
)
@pytest.mark.parametrize("engine", [in_the_full_tier("js102"), *SHELLS[1:]])
def test_each_tier_with_its_lines(engine, tier, flag, option):
    flags = [] if engine == "pythonmonkey" else [flag]
    stacks = record(engine, 1, "callback", flags=flags, **{f"JIT_OPTION_{option}": "false"})
    in_tiny = [x for x in stacks if ("tiny", tier) in ((f.function, f.tier) for f in x.frames)]
    frames = {frame.function: frame for frame in max(in_tiny, key=lambda x: x.samples).frames}

    javascript.assert_known_chains(stacks, ["callback", "wasm"])
    assert frames["weigh"].tier == tier
    assert not any(frame.tier == "ion" and frame.start_line for x in stacks for frame in x.frames)
    assert frames["weigh"].line == line_of("function weigh(key, value) {") + 2
    assert frames["middle"].line == line_of("function middle() {") + 1


@pytest.mark.parametrize("engine", SHELLS)
def test_no_impossible_chain_under_collection_and_recompilation(engine):
    stacks = record(engine, 2, "churn", rate=1999)

    javascript.assert_possible(stacks, ["churn", "wasm"])
    javascript.assert_modules_keep_their_names(stacks)
    assert_share(stacks, lambda stack: stack.names[:1] == ("run",) and not stack.cut, 0.95)


@pytest.mark.parametrize("engine", SHELLS)
def test_a_blocked_thread_in_a_dump_and_in_wall_mode(engine):
    with Running(*command(engine), 0.3, "wasm") as workload:
        workload.send()
        workload.await_json()
        (dumped,) = dump("-t", workload.pid, "--hide-native").values()
        with recording("-t", workload.pid, "--mode", "wall", "-d", 0.3) as recorded:
            pass
        doctor = run_tidprof("doctor", "-p", workload.pid).stdout
    places = [(frame["function"], frame["line"]) for frame in dumped["frames"]]
    chain = ("run", "wasm", "call_out", "back")

    assert [name for name, _ in reversed(places) if name in chain] == list(chain)
    assert ("back", line_of("if (onCallBack) onCallBack();")) in places
    assert places[0][0] == "rest"
    assert {stack.names for stack in main_thread(recorded)} == {chain}
    assert "SpiderMonkey 1" in doctor


@pytest.mark.needs("pythonmonkey")
@pytest.mark.parametrize("options", [(), ("--no-runtimes",)], ids=["read", "alone"])
def test_with_its_jitdump(options):
    """Code that Ion has inlined is not in it, so Ion is told not to."""
    with tempfile.TemporaryDirectory() as directory:
        variables = {
            "IONPERF": "func",
            "PERF_SPEW_DIR": directory,
            "JIT_OPTION_disableInlining": "true",
        }
        shapes = ("callback", "inlined", "wasm")
        stacks = record("pythonmonkey", 1, *shapes, options=options, **variables)
    spins = {frame for stack in stacks for frame in stack.frames if frame.function == "spin"}

    javascript.assert_known_chains(stacks, shapes)
    assert_share(stacks, lambda stack: not stack.cut, 0.999)
    assert len({frame.identity for frame in spins}) == 1
    assert "ion" in {frame.tier for frame in spins}


@pytest.mark.parametrize("program", [in_the_full_tier("firefox-esr"), needing("firefox-140")])
def test_a_page_in_firefox(program):
    shapes = steady_shapes(program)
    address = f"{(DIRECTORY / 'page.html').as_uri()}#{','.join(shapes)},churn"
    with firefox(
        address, program if program == "firefox-esr" else tool(program, "firefox")
    ) as browser:
        recorded = record_cpu_seconds(browser.page_pid, 6, "-t", browser.page_pid)
        (dumped,) = dump("-t", browser.page_pid, "--hide-native").values()
    stacks = main_thread(recorded)
    steady = [stack for stack in stacks if "churn" not in stack.names]

    javascript.assert_possible(stacks, [*shapes, "churn"])
    javascript.assert_three_to_one(of_shape(stacks, "wasm"))
    javascript.assert_three_to_one(of_shape(stacks, "asm"))
    assert_share(steady, lambda x: not x.cut and len(x.names) > 2 and "[" not in x.names[-1], 0.95)
    assert count(stacks, lambda stack: stack.names[-2:] == ("middle", "weigh")) > 200
    assert "run" in [frame["function"] for frame in dumped["frames"]]
    assert not any("perf" in note for note in recorded.summary["notes"])
