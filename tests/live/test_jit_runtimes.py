"""Real runtimes, walked and named from what they publish, without reading their structures."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.live.chains import UNNAMED, is_possible
from tests.live.chance import fewest_hits, likely_hits, most_hits
from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running, let_run, run_tidprof
from tests.live.sampled_time import near
from tests.live.service.serving import serving
from tests.live.tools import needing, tool
from tests.live.workloads import WORKLOADS, build
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.totals import function_totals

UNKNOWN = "[unknown jit]_[j]"
OLDEST_NODE, NEWEST_NODE = "static-node-20", "node-26"
NODES = pytest.mark.parametrize("version", [OLDEST_NODE, needing(NEWEST_NODE)])
SWITCHES = pytest.mark.parametrize("switch", ["--perf-basic-prof", "--perf-prof"])
REUSE_FLAGS = ["--expose-gc", "--allow-natives-syntax", "--no-compilation-cache"]
REUSE_RATE = 1999
NO_INLINING = ["--no-turbo-inlining", "--no-maglev-inlining"]


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    """Runtimes write their dumps and logs where they run."""
    monkeypatch.chdir(tmp_path)


def record(*command, **options):
    return record_workload(command, "--no-runtimes", **options)


def node(version, script, *flags):
    return [tool(version, "node"), *flags, WORKLOADS / "node" / script]


def busiest_thread(recorded):
    samples = Counter()
    for line in recorded.lines:
        samples[line.thread] += line.samples
    return recorded.of_thread(samples.most_common(1)[0][0])


def main_thread(recorded):
    """node's threads all have one name, but only the first starts in _start."""
    return [line for line in busiest_thread(recorded) if line.frames[:1] != ("clone3",)]


def generated(*functions):
    return tuple(f"{function}_[j]" for function in functions)


def assert_whole_and_named(lines, *chain):
    assert_share(lines, lambda x: not x.cut and UNKNOWN not in x.frames and x.holds(*chain), 0.98)


def assert_no_caller_lost(lines, *chain):
    for line in lines:
        found = [UNNAMED if f == UNKNOWN else f for f in line.frames if f in (*chain, UNKNOWN)]
        assert is_possible(found, chain, line.cut), line


def assert_walked_by_rules(recorded):
    total = recorded.summary["total"]
    assert total["frame_pointer_stacks"] <= most_hits(total["samples"], 0.001)


@NODES
@SWITCHES
def test_node_reaches_its_native_root(version, switch):
    recorded = record(*node(version, "chain.js", switch), 1.5, rate=999)

    def has_javascript(line):
        return any(frame in generated("top", "middle", "compare", "tiny") for frame in line.frames)

    lines = main_thread(recorded)
    assert_whole_and_named(lines, "_start", "Builtins_JSEntry")
    assert_share(lines, lambda line: not line.cut and has_javascript(line), 0.98)
    assert count(lines, lambda line: "Builtins_ArrayPrototypeSort" in line.frames) > 100


TIERS = {
    "interpreted": (["--max-optimized-bytecode-size=0", "--no-sparkplug"], "Builtins_LdarHandler"),
    "baseline": (
        ["--max-optimized-bytecode-size=0", "--always-sparkplug"],
        "Builtins_BaselineOutOfLinePrologue",
    ),
    "turbofan": (["--no-turbo-inlining"], "tiny_[j]"),
}


@NODES
@pytest.mark.parametrize("tier", TIERS)
def test_frameless_code_loses_no_caller(version, tier):
    flags, frameless = TIERS[tier]
    flags = [*flags, "--no-maglev", "--perf-basic-prof", "--interpreted-frames-native-stack"]
    recorded = record(*node(version, "chain.js", *flags), 2, rate=1999)

    lines = main_thread(recorded)
    assert_no_caller_lost(lines, *generated("top", "middle", "compare", "tiny"))
    assert_whole_and_named(lines, *generated("top", "middle"))
    assert count(lines, lambda line: not line.cut and line.user_frames[-1:] == (frameless,)) > 5
    (tiny,) = (
        total for total in function_totals(recorded.profile) if total.frame.function == "tiny"
    )
    assert (Path(tiny.frame.file).name, tiny.frame.start_line) == ("chain.js", 4)
    assert tiny.total_by_tier.most_common(1)[0][0] == tier


def test_one_function_in_several_tiers_is_one_node():
    flags = ["--perf-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    late_optimising = ["--always-sparkplug", "--interrupt-budget=200000000"]
    recorded = record(*node(OLDEST_NODE, "chain.js", *flags, *late_optimising), 3)

    (compare,) = (t for t in function_totals(recorded.profile) if t.frame.function == "compare")
    (row,) = (row for row in recorded.tidprof.stdout.splitlines() if " compare chain.js" in row)
    for tier in ("baseline", "turbofan"):
        assert compare.self_by_tier[tier] > 0
        assert tier in row


@SWITCHES
@pytest.mark.parametrize(
    ("version", "kind"),
    [(OLDEST_NODE, "wasm"), *(needing(NEWEST_NODE, NEWEST_NODE, k) for k in ("wasm", "asm"))],
)
def test_time_is_per_function(version, kind, switch):
    lines = main_thread(record(*node(version, "split.js", switch), 2, kind, rate=1999))

    heavy, light = (count(lines, lambda x, f=f: f in x.frames) for f in generated("heavy", "light"))
    assert_whole_and_named(lines, "_start")
    assert heavy + light >= fewest_hits(count(lines), 0.95)
    assert heavy in likely_hits(heavy + light, 0.75)


def test_node_20_does_not_publish_asm_js():
    with Running(*node(OLDEST_NODE, "split.js", "--perf-basic-prof"), 1.5, "asm") as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, "--no-runtimes") as recorded:
            workload.send()
        assert b"heavy" not in Path(f"/tmp/perf-{workload.pid}.map").read_bytes()

    lines = main_thread(recorded)
    assert_share(lines, lambda line: not line.cut and line.user_frames[-1:] == (UNKNOWN,), 0.95)


@NODES
def test_workers_chosen_one_at_a_time(version):
    with Running(*node(version, "workers.js", "--perf-basic-prof", *NO_INLINING)) as workload:
        tids = workload.await_json() | workload.await_json()
        for name, other in (("apples", "pears"), ("pears", "apples")):
            with recording("-t", tids[name], "--no-runtimes", rate=999) as recorded:
                let_run(tids[name], 1)
                recorded.tidprof.process.terminate()
            assert_whole_and_named(recorded.lines, "clone3", *generated(name))
            assert count(recorded.lines, lambda x, other=other: f"{other}_[j]" in x.frames) == 0


def assert_each_has_its_own_time(profile, truth):
    seconds = {total.frame.function: total.self_ns / 1e9 for total in function_totals(profile)}
    for name, used in truth.items():
        assert seconds.get(name, 0) in near(used, REUSE_RATE), name


def assert_an_address_was_reused(pid):
    lines = Path(f"/tmp/perf-{pid}.map").read_text(errors="replace").splitlines()
    starts = Counter(line.split()[0] for line in lines if "*reused_" in line)
    assert starts.total() - len(starts) >= 6


@SWITCHES
def test_address_reuse_through_record(switch):
    with Running(*node(OLDEST_NODE, "reuse.js", switch, *REUSE_FLAGS), 3) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, "--no-runtimes", rate=REUSE_RATE) as recorded:
            workload.send()
            truth = workload.await_json()
            recorded.tidprof.process.terminate()
        if switch == "--perf-basic-prof":
            assert_an_address_was_reused(workload.pid)

    assert_each_has_its_own_time(recorded.profile, truth)


def test_address_reuse_through_serve_with_records_unflushed():
    with Running(*node(OLDEST_NODE, "reuse.js", "--perf-prof", *REUSE_FLAGS), 3) as workload:
        workload.await_line("ready")
        with serving("-p", workload.pid, "-F", REUSE_RATE, "--no-runtimes") as served:
            workload.send()
            truth = workload.await_json()
            # The buffer is flushed whenever it happens to fill, so go on until it has not.
            dump = Path(f"jit-{workload.pid}.dump")
            while f"*{[*truth][-1]}".encode() in dump.read_bytes():
                assert len(truth) < 40
                workload.send()
                truth = workload.await_json()
            served.get("/debug/pprof/profile?seconds=1")  # waits for the last samples
            profile = pprof_reader.parse(served.get("/profile?format=pprof").body)

    assert_each_has_its_own_time(profile, truth)


@pytest.mark.parametrize(
    ("version", "switch"),
    [
        needing("python-3.13", "3.13", "perf_jit"),
        needing("python-3.15", "3.15", "perf_jit"),
        needing("python-3.13", "3.13", "perf"),
    ],
)
def test_cpython(version, switch):
    python = tool(f"python-{version}", "python")
    # Long enough that the interpreter's shutdown, which has other stacks, is about 1% of the run.
    recorded = record(python, "-X", switch, WORKLOADS / "python_chain.py", 4)
    Path(f"/tmp/jit-{recorded.summary['threads'][0]['pid']}.dump").unlink(missing_ok=True)

    assert_whole_and_named(recorded.lines, "_start", *generated("<module>", "top", "middle"))
    assert_no_caller_lost(recorded.lines, *generated("top", "middle", "weigh", "tiny"))
    if switch == "perf_jit":
        assert_walked_by_rules(recorded)


def test_llvmlite_through_the_gdb_interface():
    recorded = record(sys.executable, WORKLOADS / "llvmlite_chain.py", 1.5)

    assert_whole_and_named(recorded.lines, "_start", "ffi_call", *generated("jit_outer"))
    assert_no_caller_lost(recorded.lines, "ffi_call", *generated("jit_outer", "jit_inner"))
    assert count(recorded.lines, lambda line: "jit_inner_[j]" in line.frames) > 200
    assert_walked_by_rules(recorded)


@pytest.mark.parametrize("source", ["perfmap", "jitdump", "gdb"])
def test_wasmtime(source):
    recorded = record(sys.executable, WORKLOADS / "wasmtime_chain.py", 2, source)

    lines = busiest_thread(recorded)
    assert_whole_and_named(lines, "_start", "wasmtime_func_call", *generated("wasm_outer"))
    assert_no_caller_lost(lines, "wasmtime_func_call", *generated("wasm_outer", "wasm_inner"))


@pytest.mark.needs("dotnet-10")
def test_dotnet():
    dotnet = tool("dotnet-10", "dotnet")
    quiet = ("CLI_TELEMETRY_OPTOUT", "NOLOGO", "SYSTEM_GLOBALIZATION_INVARIANT")
    environment = os.environ | {f"DOTNET_{name}": "1" for name in quiet} | {"HOME": os.getcwd()}
    shutil.copytree(WORKLOADS / "dotnet", "project")
    building = [dotnet, "build", "project", "-c", "Release", "-o", "out", "--disable-build-servers"]
    subprocess.run(building, env=environment, check=True)
    recorded = record(dotnet, "out/Chain.dll", 4, env=environment | {"DOTNET_PerfMapEnabled": "3"})

    chain = generated("Chain::Main(string[])", "Chain::Top(float64)", "Chain::Middle(int32)")
    assert_whole_and_named(busiest_thread(recorded), "coreclr_execute_assembly", *chain)
    assert_no_caller_lost(recorded.lines, *chain, "Chain::Tiny(int32)_[j]")
    (tiny,) = (t for t in function_totals(recorded.profile) if "::Tiny" in t.frame.function)
    assert "OptimizedTier1" in tiny.total_by_tier


def test_erlang():
    subprocess.run(["erlc", WORKLOADS / "chain.erl"], check=True)
    recorded = record("erl", "+JPperf", "true", "+S", 1, "-noshell", "-run", "chain", "main", 3)
    Path(f"/tmp/jit-{recorded.summary['threads'][0]['pid']}.dump").unlink(missing_ok=True)

    lines, root = busiest_thread(recorded), "erts_beamasm:normal_exit/0"
    chain = generated(root, "chain:main/1", "chain:top/2", "chain:middle/2")
    # Stacks in the scheduler's own work are cut, and its share depends on the host's load.
    assert_whole_and_named([line for line in lines if "erts_schedule" not in line.frames], *chain)
    assert_share(lines, lambda x: not x.cut and UNKNOWN not in x.frames and x.holds(*chain), 0.96)
    assert_no_caller_lost(lines, *generated("chain:top/2", "chain:middle/2", "chain:tiny/1"))
    assert count(lines, lambda line: line.holds("chain:middle/2_[j]", "phash2_2")) > 50


@pytest.mark.parametrize("keeps_frame_pointer", [True, False])
def test_jvm_with_a_perf_map(keeps_frame_pointer):
    subprocess.run(["javac", "-d", ".", WORKLOADS / "Chain.java"], check=True)
    # Compiled once and in the foreground, so that the map, a snapshot, stays complete.
    flags = ["-XX:-Inline", "-XX:-TieredCompilation", "-Xbatch"]
    flags += ["-XX:+PreserveFramePointer"] * keeps_frame_pointer
    with Running("java", *flags, "Chain", 2) as java:
        java.await_line("ready")
        subprocess.run(["jcmd", str(java.pid), "Compiler.perfmap"], check=True)
        with recording("-p", java.pid, "--thread", "busy", "--no-runtimes") as recorded:
            java.send()

    middle, tiny = generated("Chain.middle(int)", "Chain.tiny(int)")
    if keeps_frame_pointer:
        assert_whole_and_named(recorded.lines, "clone3", "Interpreter_[j]", middle)
        assert_no_caller_lost(recorded.lines, middle, tiny)
    else:
        assert_share(
            recorded.lines, lambda x: x.cut and x.user_frames in [(middle,), (tiny,)], 0.98
        )
        assert "-XX:+PreserveFramePointer" in recorded.tidprof.stderr


@pytest.mark.parametrize(
    ("command", "runtime", "sources", "advice"),
    [
        (lambda: [build("mapped_jit.c"), "silent"], "does not know", "none", "perf map"),
        (lambda: [*node(OLDEST_NODE, "chain.js", "--perf-prof"), 1], "V8", "jitdump", ""),
        (lambda: [sys.executable, WORKLOADS / "llvmlite_chain.py", 1], "CPython", "gdb_jit", ""),
        (
            lambda: ["erl", "-noshell", "-eval", 'io:format("ready~n")'],
            *("Erlang", "none", "+JPperf true"),
        ),
    ],
)
def test_doctor_names_the_runtime_its_sources_and_the_flag(command, runtime, sources, advice):
    with Running(*command()) as workload:
        workload.await_line("ready")
        doctor = run_tidprof("doctor", "-p", workload.pid)

    said = {line[9:22].strip(): line[23:] for line in doctor.stdout.splitlines()}
    assert doctor.status == 0
    assert runtime in said["runtime"]
    assert sources in said["JIT sources"]
    assert advice in said.get("more", "")
