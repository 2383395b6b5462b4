"""Whole stacks, and no false one, from the first sample of code with no frame pointers."""

import os
import platform
import re

import pytest

from tests.live.recording import assert_share, count, record_workload
from tests.live.workloads import build

IS_ARM = platform.machine() == "aarch64"
CLONE, SIGRETURN = (
    ("thread_start", "__kernel_rt_sigreturn") if IS_ARM else ("clone3", "__restore_rt")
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


def outline(line):
    names = (frame if OURS.fullmatch(frame) else "lib" for frame in line.user_frames)
    return re.sub(r"lib( lib)+", "lib", " ".join(names))


def record_shape(name, *arguments, in_thread=False, seconds=1, **variables):
    environment = os.environ | variables | ({"IN_THREAD": "1"} if in_thread else {})
    program = build("shapes.c", "-fno-builtin", "-Wl,-z,lazy")
    command = [program, name, seconds, *arguments]
    # On some processors under 1% of the samples land in a stub.
    rate = 7999 if name == "plt" and not variables else 999
    return record_workload(command, "--thread", "shape", rate=rate, env=environment)


def assert_true(recorded, root, below_repeat):
    true = re.compile(f"{root}( lib| {below_repeat})?")
    whole = {outline(line) for line in recorded.lines if not line.cut}
    assert [stack for stack in whole if not true.fullmatch(stack)] == []
    for line in recorded.lines:
        if line.cut:
            assert any(f" {outline(line)} " in f" {stack} " for stack in whole), line


def assert_true_and_whole(recorded, root, below_repeat):
    assert_true(recorded, root, below_repeat)
    assert_share(recorded.lines, lambda line: not line.cut, 0.99)


@pytest.mark.parametrize("in_thread", [False, True], ids=["main", "thread"])
@pytest.mark.parametrize("shape", TRUE_STACKS)
def test_shape(shape, in_thread):
    recorded = record_shape(shape, in_thread=in_thread)

    assert_true_and_whole(recorded, ROOTS[in_thread], TRUE_STACKS[shape])
    assert count(recorded.lines, lambda line: MUST_APPEAR[shape] in line.frames) >= 10
    stepped = recorded.summary["total"]["frame_pointer_stacks"]
    assert stepped == count(recorded.lines, lambda line: "[unknown jit]_[j]" in line.frames)


def test_samples_land_in_the_vdso():
    profile = record_shape("vdso").profile
    in_vdso = sum(
        weight.samples
        for (_, stack), weight in profile.stacks.items()
        if stack.frames[-1].module.name == "[vdso]" and not stack.cut
    )
    assert in_vdso >= 300


def test_lazy_binding_whose_frame_is_based_on_rbx():
    recorded = record_shape("plt", LD_BIND_NOT="1")

    assert_true_and_whole(recorded, ROOTS[False], TRUE_STACKS["plt"])
    assert_share(recorded.lines, lambda line: "plt;_dl_runtime_res" in ";".join(line.frames), 0.9)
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
    recorded = record_shape("recursion", depth)

    levels = f"recursion( descend){{0,{depth}}}|recursion( descend){{{depth}}} leaf"
    assert_true_and_whole(recorded, ROOTS[False], f"(?:{levels})")
    assert_share(recorded.lines, lambda line: "leaf" in line.frames, 0.5)


@pytest.mark.parametrize("excess", [-1, 0, 1, 500])
def test_recursion_around_the_limit_keeps_the_leaf_end(excess):
    root = ("clone3", "start_thread", "repeat", "recursion")
    true = (*root, *["descend"] * (1024 + excess - len(root) - 1), "leaf")
    recorded = record_shape("recursion", true.count("descend"), in_thread=True)
    lines = [line for line in recorded.lines if "leaf" in line.frames]

    assert count(lines) >= 200
    expected = "too_deep" if excess > 0 else "", true[-1024:]
    assert {(line.cut, line.user_frames) for line in lines} == {expected}


def test_assembly_with_no_rules_and_no_frame_pointer():
    recorded = record_shape("assembly")

    assert_true_and_whole(recorded, ROOTS[False], "assembly( bare_assembly( saves_registers)?)?")
    assert count(recorded.lines, lambda line: line.frames[-1] == "bare_assembly") > 50


def test_a_fibre_is_cut_where_its_stack_ends():
    lines = record_shape("fibres").lines

    true = re.compile(f"{ROOTS[False]}( lib| fibres( lib)?)?")
    assert [line for line in lines if not line.cut and not true.fullmatch(outline(line))] == []
    assert_share(lines, lambda x: (x.cut, outline(x)) == ("no_unwind_info", "lib fibre leaf"), 0.9)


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
        recorded.lines, lambda x: not x.cut and x.user_frames[:1] in [("_start",), ()], 0.99
    )
    assert_share(
        recorded.lines, lambda x: x.holds("Py_BytesMain", "_PyEval_EvalFrameDefault"), 0.95
    )
    assert count(recorded.lines, lambda line: "deflate" in line.frames) > 10
