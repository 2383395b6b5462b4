"""The core of the live tests. Nearly all share one recording, since a start is slow.

Nothing holds the workloads back for the agent's sake: it must keep up as it would anywhere.
"""

import contextlib
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from tests.guests.inside.programs import SHAPES
from tests.live import test_cpython
from tests.live.recording import assert_share, count, recording
from tests.live.running import Running
from tests.live.sampled_time import about
from tests.live.test_native_stacks import MUST_APPEAR, ROOTS, TRUE_STACKS, assert_true
from tests.live.workloads import build

RATE, SECONDS = 499, 0.5
DEPTH = 300
EXPECTED = TRUE_STACKS | {
    "recursion": f"recursion(( descend){{0,{DEPTH}}}|( descend){{{DEPTH}}} leaf)",
    "assembly": "assembly( bare_assembly( saves_registers)?)?",
    "lazy": TRUE_STACKS["plt"],
}
# Shapes that are another's function in another environment. Here every call binds its symbol anew.
VARIANTS = {"lazy": ("plt", {"LD_BIND_NOT": "1"})}
HARD_PARTS = MUST_APPEAR | {"assembly": "bare_assembly", "recursion": "leaf", "lazy": "_dl_fixup"}
PYTHON_SHAPES = ("callback", "coroutines")


def start_shape(path, shape, seconds):
    """The process is named after `path`, and its thread "shape"."""
    function, variables = VARIANTS.get(shape, (shape, {}))
    shutil.copy(build(*SHAPES[platform.machine()]), path)
    environment = os.environ | variables | {"IN_THREAD": "1"}
    return Running(path, function, seconds, DEPTH, env=environment)


def run_to_the_end(workload):
    workload.send()
    assert workload.finish() == 0, workload.stderr


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    with contextlib.ExitStack() as stack:
        shapes = [start_shape(directory / shape, shape, SECONDS) for shape in EXPECTED]
        python = Running("/usr/bin/python3", test_cpython.SHAPES, 2 * SECONDS, *PYTHON_SHAPES)
        bystander = start_shape(directory / "other", "plain", 3600)
        for workload in (*shapes, python, bystander):
            stack.enter_context(workload)
            workload.await_line("ready")
        pids = ",".join(str(workload.pid) for workload in (*shapes, python))
        threads = [f"--thread={name}" for name in ("shape", "MainThread", *PYTHON_SHAPES)]
        options = ("-p", pids, "--process", "want*", *threads, "--no-source")
        with recording(*options, rate=RATE) as recorded:
            for workload in (*shapes, python):
                run_to_the_end(workload)
            bystander.send()
            with start_shape(directory / "wanted", "plain", SECONDS) as wanted:
                run_to_the_end(wanted)
            bystander.process.kill()
            recorded.tidprof.process.terminate()
    return recorded


@pytest.mark.parametrize("shape", EXPECTED)
def test_shape(recorded, shape):
    lines = recorded.of_process(shape)

    assert_true(lines, ROOTS[True], EXPECTED[shape])
    assert count(lines, lambda line: HARD_PARTS[shape] in line.frames) > 0


def test_stacks_are_whole(recorded):
    """Together, since one shape has too few samples to show 1% of them cut."""
    assert_share(recorded.of_thread("shape"), lambda x: not x.cut, 0.997, minimum_samples=3000)


def test_the_totals_agree_with_the_kernel(recorded):
    total = recorded.summary["total"]

    assert total["lost_samples"] == 0
    assert total["samples"] in about(total["accounted_cpu_seconds"], RATE)


def test_ids_and_names_choose_their_threads_and_no_others(recorded):
    chosen = {(process, "shape") for process in (*EXPECTED, "wanted")}
    chosen |= {("python3", thread) for thread in ("MainThread", *PYTHON_SHAPES)}

    assert {(line.process, line.thread) for line in recorded.lines} == chosen
    assert count(recorded.of_process("wanted")) in about(SECONDS, RATE)


@pytest.mark.parametrize("shape", PYTHON_SHAPES)
def test_python(recorded, shape):
    test_cpython.assert_known_chain(recorded, shape)


def verifiers_work(pid):
    """The instructions that it went through, for each program."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
    return sorted(map(int, re.findall(r"verified_insns:\s*(\d+)", "".join(texts))))


def test_the_stack_of_a_thread_that_was_already_blocked():
    with Running("sleep", 3600) as sleeper:
        arguments = "-p", sleeper.pid, "--mode", "wall", "-d", 1
        with recording(*arguments, "--no-source", rate=19) as recorded:
            work = verifiers_work(recorded.tidprof.pid)

    # The limit is a million, and the next kernel's verifier may count more.
    assert 0 < max(work) < 750_000, work
    assert_share(
        recorded.lines, lambda x: not x.cut and x.holds("clock_nanosleep", "[sleeping]"), 1
    )
