"""The core of the live tests. The shapes of stack share a recording, since a start is slow."""

import contextlib
import os
import platform
import shutil
from types import SimpleNamespace

import pytest

from tests.guests.inside.pacing import paced, record_paced
from tests.guests.inside.programs import SHAPES
from tests.live import test_cpython
from tests.live.recording import assert_share, count, recording
from tests.live.running import Running
from tests.live.test_native_stacks import MUST_APPEAR, ROOTS, TRUE_STACKS, assert_true
from tests.live.workloads import build

DEPTH = 300
EXPECTED = TRUE_STACKS | {
    "recursion": f"recursion(( descend){{0,{DEPTH}}}|( descend){{{DEPTH}}} leaf)",
    "assembly": "assembly( bare_assembly( saves_registers)?)?",
    "lazy": TRUE_STACKS["plt"],
}
# Shapes that are another's function in another environment. Here every call binds its symbol anew.
VARIANTS = {"lazy": ("plt", {"LD_BIND_NOT": "1"})}
HARD_PARTS = MUST_APPEAR | {"assembly": "bare_assembly", "recursion": "leaf", "lazy": "_dl_fixup"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    program, directory = build(*SHAPES[platform.machine()]), tmp_path_factory.mktemp("a")
    with contextlib.ExitStack() as stack:
        workloads = []
        for shape in EXPECTED:
            # Each process is named after its shape.
            function, variables = VARIANTS.get(shape, (shape, {}))
            command = shutil.copy(program, directory / shape), function, 2, DEPTH
            in_thread = os.environ | variables | {"IN_THREAD": "1"}
            workloads.append(stack.enter_context(Running(*command, env=in_thread)))
            workloads[-1].await_line("ready")
        pids = ",".join(str(workload.pid) for workload in workloads)
        # While a busy host keeps a guest's CPU waiting, the guest counts the time as used, but its
        # timer fires only once. At twice this rate, that costs up to a tenth of the samples.
        with recording("-p", pids, "--thread", "shape", "--no-source", rate=99) as recorded:
            for workload in workloads:
                with paced(recorded.tidprof.pid, workload.process.send_signal):
                    workload.send()
                    assert workload.finish() == 0, workload.stderr
    return recorded


@pytest.mark.parametrize("shape", EXPECTED)
def test_shape(recorded, shape):
    lines = [line for line in recorded.lines if line.process == shape]

    assert_true(SimpleNamespace(lines=lines), ROOTS[True], EXPECTED[shape])
    assert count(lines, lambda line: HARD_PARTS[shape] in line.frames) > 0


def test_stacks_are_whole(recorded):
    """Together, since 1% of one shape is only two samples."""
    assert_share(recorded.lines, lambda line: not line.cut, 0.99, minimum_samples=2000)


def test_the_totals_agree_with_the_kernel(recorded):
    total = recorded.summary["total"]

    assert {line.thread for line in recorded.lines} == {"shape"}
    assert total["lost_samples"] == 0
    assert total["sampled_cpu_seconds"] == pytest.approx(total["accounted_cpu_seconds"], rel=0.1)


def test_a_name_chooses_its_process_and_no_other(tmp_path):
    program = build(*SHAPES[platform.machine()])
    wanted, other = (shutil.copy(program, tmp_path / name) for name in ("wanted", "other"))
    in_thread = os.environ | {"IN_THREAD": "1"}
    with (
        Running(other, "plain", 3600, env=in_thread) as bystander,
        recording("--process", "want*", "--no-source", rate=99) as recorded,
        Running(wanted, "plain", 2, env=in_thread) as workload,
    ):
        bystander.send()
        workload.send()
        assert workload.finish() == 0
        recorded.tidprof.process.terminate()

    assert {line.process for line in recorded.lines} == {"wanted"}
    assert recorded.total("sampled_cpu_seconds", "shape") == pytest.approx(2, rel=0.2)


def test_python():
    shapes = ("callback", "coroutines")
    recorded = record_paced(["/usr/bin/python3", test_cpython.SHAPES, 2.5, *shapes])

    for shape in shapes:
        lines = recorded.of_thread(shape)
        assert_share(lines, lambda line: not line.cut, 0.99)
        assert_share(lines, test_cpython.has_chain(shape), 0.97)


def test_the_stack_of_a_thread_that_was_already_blocked():
    with Running("sleep", 3600) as sleeper:
        arguments = "-p", sleeper.pid, "--mode", "wall", "-d", 1
        with recording(*arguments, "--no-source", rate=19) as recorded:
            pass

    assert_share(
        recorded.lines, lambda x: not x.cut and x.holds("clock_nanosleep", "[sleeping]"), 0.9
    )
