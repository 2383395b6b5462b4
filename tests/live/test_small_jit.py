"""A JIT whose stacks can be walked only with its own unwind records, as they were at the time."""

import pytest

from tests.live.recording import assert_share, count, record_workload
from tests.live.tools import in_the_full_tier
from tests.live.workloads import build

ROOT = ("_start", "__libc_start_main", "__libc_start_call_main", "main", "run_for")
UNKNOWN = "[unknown jit]_[j]"


def true_stack(variant):
    names = ("driver_{}", "outer_{}_[j]", "relay_{}", "inner_{}_[j]", "leaf_{}")
    return ROOT + tuple(name.format(variant) for name in names)


def is_true(line):
    """A whole stack is the start of a true one. A cut stack is any part of one."""
    frames = line.user_frames
    return any(
        all(frame in (true, UNKNOWN) for frame, true in zip(frames, stack[skipped:], strict=False))
        for stack in map(true_stack, range(4))
        for skipped in (range(len(stack) - len(frames) + 1) if line.cut else [0])
        if len(frames) <= len(stack)
    )


def involves_the_jit(line):
    prefixes = ("driver_", "outer_", "relay_", "inner_", "leaf_", UNKNOWN)
    return any(frame.startswith(prefixes) for frame in line.frames)


def record_true_stacks(directory, publishing, rbp, seconds, between_changes):
    # Native frame pointers make a chain that a blind step would follow, skipping a caller.
    program = build("small_jit.c", "-fno-omit-frame-pointer")
    command = [program, publishing, rbp, seconds, between_changes]
    recorded = record_workload(command, rate=999, cwd=directory)

    lines = [line for line in recorded.lines if involves_the_jit(line)]
    assert [line for line in lines if not is_true(line)] == []
    assert count(recorded.lines, lambda line: "decoy" in line.frames) == 0
    for variant in range(4):
        for depth in (7, 9, 10):
            wanted = true_stack(variant)[:depth]
            assert count(lines, lambda line, wanted=wanted: line.user_frames == wanted) > 10
    assert ("gdb_jit" if publishing == "gdb" else "jitdump") in recorded.summary["sources"]
    return recorded.lines


@pytest.mark.parametrize("rbp", ["data", in_the_full_tier("alone")])
@pytest.mark.parametrize(
    "how", [("write", 1.5, 0.04), ("stdio", 1.5, 0.04), ("gdb", 8, 1)], ids=str
)
def test_whole_and_rightly_named(how, rbp, tmp_path):
    publishing, *timing = how
    lines = record_true_stacks(tmp_path, publishing, rbp, *timing)

    # The GDB interface has no times, so the samples around each change are cut.
    share = 0.996 if publishing == "gdb" else 0.999
    assert_share(lines, lambda line: not line.cut and UNKNOWN not in line.frames, share)


@pytest.mark.parametrize("rbp", ["data", "alone"])
def test_fast_changes_through_the_gdb_interface_make_nothing_false(rbp, tmp_path):
    """It has no times, so the samples between the two polls around each change are cut."""
    record_true_stacks(tmp_path, "gdb", rbp, 1.9, 0.08)
