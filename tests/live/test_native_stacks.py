"""Whole stacks, and no false one, from the first sample of code with no frame pointers."""

import contextlib
import functools
import os
import platform
import re
import shutil
import tempfile

import pytest

from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running
from tests.live.workloads import build

pytestmark = pytest.mark.xdist_group("native_stacks")

IS_ARM = platform.machine() == "aarch64"
# The glibc of Debian 13 has kept only the name with underscores.
CLONE, SIGRETURN = (
    ("thread_start", "__kernel_rt_sigreturn") if IS_ARM else ("(?:__)?clone3", "__restore_rt")
)
OURS = re.compile(
    r"main|repeat|leaf|inner|plain|system_calls|saves_registers|prologues|plt|vdso|handler|descend"
    r"|raised_signal|timer_signal|alternate_stack|large_frame|huge_frame|realigned|recursion"
    r"|assembly|bare_assembly|fibres|fibre"
    rf"|generated|\[unknown jit\]_\[j\]|_start|{CLONE}|start_thread|{SIGRETURN}"
)
SIGNAL = f"( lib)? {SIGRETURN}( lib)?( handler( leaf)?)?"
# What may follow `repeat`. "lib" stands for any run of frames in libc, ld.so, the PLT or the vDSO.
TRUE_STACKS = {
    "plain": "plain( inner( leaf)?)?",
    "system_calls": "system_calls( lib)?",
    "prologues": "prologues( saves_registers)?",
    "plt": "plt( lib)?",
    "vdso": "vdso( lib)?",
    "raised_signal": f"raised_signal( lib)?({SIGNAL})?",
    "timer_signal": f"timer_signal( prologues( saves_registers)?| lib)?({SIGNAL})?",
    "alternate_stack": f"alternate_stack( lib)?({SIGNAL})?",
    "large_frame": "large_frame( leaf)?",
    "huge_frame": "huge_frame( large_frame( leaf)?)?",
    "realigned": "realigned( inner( leaf)?)?",
    "generated": r"generated( lib| \[unknown jit\]_\[j\]( saves_registers)?)?",
}
# Shows that samples did land in the hard part.
MUST_APPEAR = {
    "plain": "leaf",
    "system_calls": "el0_svc_[k]" if IS_ARM else "do_syscall_64_[k]",
    "prologues": "saves_registers",
    "plt": "labs@plt",
    "vdso": "vdso",
    "raised_signal": "handler",
    "timer_signal": "handler",
    "alternate_stack": "handler",
    "large_frame": "leaf",
    "huge_frame": "leaf",
    "realigned": "leaf",
    "generated": "[unknown jit]_[j]",
}
ROOTS = {False: "_start lib main repeat", True: f"{CLONE} start_thread repeat"}
# By how many frames a stack is deeper than the limit.
EXCESSES = (-1, 0, 1, 500)


def outline(line):
    names = (frame if OURS.fullmatch(frame) else "lib" for frame in line.user_frames)
    return re.sub(r"lib( lib)+", "lib", " ".join(names))


def record_shapes(cases, in_thread=False, rate=1999, seconds=0.5, **variables):
    """Runs each case in turn. Its key is its thread's name, and its value the shape and depth."""
    # With no build id, each copy is new to the kernel. So the agent walks each one's first samples.
    program = build("shapes.c", "-fno-builtin", "-Wl,-z,lazy", "-Wl,--build-id=none")
    environment = os.environ | variables | ({"IN_THREAD": "1"} if in_thread else {})
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        workloads = []
        for name, (shape, *depth) in cases.items():
            command = shutil.copy(program, tempfile.mkdtemp(dir=directory)), shape, seconds, *depth
            workload = Running(*command, env=environment | {"THREAD_NAME": name})
            workloads.append(stack.enter_context(workload))
            workload.await_line("ready")
        pids = ",".join(str(workload.pid) for workload in workloads)
        with recording("-p", pids, *(f"--thread={n}" for n in cases), rate=rate) as recorded:
            for workload in workloads:
                workload.send()
                assert workload.finish() == 0, workload.stderr
    return recorded


@functools.cache
def record_usual_shapes(in_thread):
    shapes = [*TRUE_STACKS, *([] if in_thread else ["assembly", "fibres"])]
    return record_shapes({shape: [shape] for shape in shapes if shape != "plt"}, in_thread)


def record_shape(name, in_thread=False):
    """The shape's thread has its name, and other shapes may be in the recording too."""
    if name == "plt":
        # On some processors under 1% of the samples land in a stub.
        return record_shapes({name: [name]}, in_thread, rate=7999, seconds=1)
    return record_usual_shapes(in_thread)


def assert_true(lines, root, below_repeat):
    true = re.compile(f"{root}( lib| {below_repeat})?")
    whole = {outline(line) for line in lines if not line.cut}
    assert [stack for stack in whole if not true.fullmatch(stack)] == []
    for line in lines:
        if line.cut:
            assert any(f" {outline(line)} " in f" {stack} " for stack in whole), line


def assert_true_and_whole(lines, root, below_repeat):
    assert_true(lines, root, below_repeat)
    assert_share(lines, lambda line: not line.cut, 0.999)


@pytest.mark.parametrize("in_thread", [False, True], ids=["main", "thread"])
@pytest.mark.parametrize("shape", TRUE_STACKS)
def test_shape(shape, in_thread):
    recorded = record_shape(shape, in_thread)
    lines = recorded.of_thread(shape)

    assert_true_and_whole(lines, ROOTS[in_thread], TRUE_STACKS[shape])
    assert count(lines, lambda line: MUST_APPEAR[shape] in line.frames) >= 10
    stepped = recorded.total("frame_pointer_stacks", shape)
    assert stepped == count(lines, lambda line: "[unknown jit]_[j]" in line.frames)


def test_samples_land_in_the_vdso():
    profile = record_shape("vdso").profile
    in_vdso = sum(
        weight.samples
        for (thread, stack), weight in profile.stacks.items()
        if thread.name == "vdso" and stack.frames[-1].module.name == "[vdso]" and not stack.cut
    )
    assert in_vdso >= 300


def test_lazy_binding_whose_frame_is_based_on_rbx():
    recorded = record_shapes({"lazy": ["plt"]}, LD_BIND_NOT="1")

    assert_true_and_whole(recorded.lines, ROOTS[False], TRUE_STACKS["plt"])
    assert_share(recorded.lines, lambda line: "plt;_dl_runtime_res" in ";".join(line.frames), 0.945)
    assert count(recorded.lines, lambda line: line.holds("plt", "_dl_fixup")) > 100


def test_a_signal_trampoline_that_is_interrupted_at_its_first_byte():
    """The agent walks the first samples and the kernel the rest. They must agree."""
    recorded = record_workload([build("stepped_return.c")], rate=999)
    trapped = [line for line in recorded.lines if "trapped" in line.frames]

    nested = f";{SIGRETURN};{SIGRETURN};trapped"
    assert_share(trapped, lambda line: not line.cut and nested in ";".join(line.frames), 1)
    # The byte before has a name only where the trampoline has an FDE.
    stacks = (stack.frames for _, stack in recorded.profile.stacks)
    below = (frames for frames in stacks if any(f.function == "trapped" for f in frames))
    assert len({f.address for frames in below for f in frames if f.function == SIGRETURN}) == 1


@pytest.mark.parametrize("depth", [300, 1000])
def test_recursion_has_exactly_its_depth(depth):
    recorded = record_shapes({"deep": ["recursion", depth]}, rate=999, seconds=1)

    levels = f"recursion( descend){{0,{depth}}}|recursion( descend){{{depth}}} leaf"
    assert_true_and_whole(recorded.lines, ROOTS[False], f"(?:{levels})")
    assert_share(recorded.lines, lambda line: "leaf" in line.frames, 0.6)


def stack_with_excess(excess):
    root = ("clone3", "start_thread", "repeat", "recursion")
    return (*root, *["descend"] * (1024 + excess - len(root) - 1), "leaf")


@pytest.fixture(scope="module")
def around_the_limit():
    depths = {f"excess{e}": ["recursion", stack_with_excess(e).count("descend")] for e in EXCESSES}
    return record_shapes(depths, in_thread=True, rate=999)


@pytest.mark.parametrize("excess", EXCESSES)
def test_recursion_around_the_limit_keeps_the_leaf_end(around_the_limit, excess):
    true = stack_with_excess(excess)
    lines = [x for x in around_the_limit.of_thread(f"excess{excess}") if "leaf" in x.frames]

    assert count(lines) >= 200
    expected = "too_deep" if excess > 0 else "", true[-1024:]
    assert {(line.cut, line.user_frames) for line in lines} == {expected}


def test_assembly_with_no_rules_and_no_frame_pointer():
    lines = record_shape("assembly").of_thread("assembly")

    assert_true_and_whole(lines, ROOTS[False], "assembly( bare_assembly( saves_registers)?)?")
    assert count(lines, lambda line: line.frames[-1] == "bare_assembly") > 50


def test_a_fibre_is_cut_where_its_stack_ends():
    lines = record_shape("fibres").of_thread("fibres")

    true = re.compile(f"{ROOTS[False]}( lib| fibres( lib)?)?")
    assert [line for line in lines if not line.cut and not true.fullmatch(outline(line))] == []
    assert_share(lines, lambda x: (x.cut, outline(x)) == ("no_unwind_info", "lib fibre leaf"), 0.95)


def test_the_distributions_python():
    script = """
import json, re, sys, time, zlib
print("ready", flush=True)
sys.stdin.readline()
while time.process_time() < 2:
    text = json.dumps(sorted(range(2000), key=lambda n: str(n)[::-1]))
    zlib.compress(re.sub(r"\\d+", lambda m: m[0] * 2, text).encode())
print({})
"""
    recorded = record_workload(["/usr/bin/python3", "-c", script])

    # Only a process that is exiting has no user frames.
    assert_share(
        recorded.lines, lambda x: not x.cut and x.user_frames[:1] in [("_start",), ()], 0.999
    )
    assert_share(
        recorded.lines, lambda x: x.holds("Py_BytesMain", "_PyEval_EvalFrameDefault"), 0.985
    )
    assert count(recorded.lines, lambda line: "deflate" in line.frames) > 10
