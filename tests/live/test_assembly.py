"""Hand-written assembly. `python -m tests.bench.assembly_sweep` covers more libraries."""

import functools
import os
import signal

import pytest

from tests.live.recording import assert_share, record_workload, recording
from tests.live.workloads import build

pytestmark = pytest.mark.xdist_group("assembly")

SHAPES = {
    **{name: [name] for name in ("in_rbp", "on_stack", "by_size", "far_from_return")},
    "computed_jump": ["computed_jump"],
    "scratch": ["scratch", "scratch_helper"],
    "unaligned": ["unaligned", "unaligned_helper"],
}


@functools.cache
def record_shapes():
    return record_workload([build("hand_written.c"), 0.2], "--no-source", rate=1999)


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(shape):
    lines, chain = record_shapes().of_thread(shape), ["main", "repeat", *SHAPES[shape]]

    assert_share(lines, lambda line: not line.cut and line.holds("_start", *chain), 0.98)
    for line in (line for line in lines if chain[-1] in line.frames and not line.cut):
        assert list(line.user_frames[-len(chain) :]) == chain


def test_openssl():
    speed = "openssl", "speed", "-seconds", 600, "-bytes", 16384, "-evp", "aes-128-gcm"
    command, killed = ("prlimit", "--cpu=1", *speed), 128 + signal.SIGKILL
    # Without AVX-512, for which later versions have other code.
    environ = os.environ | {"OPENSSL_ia32cap": ":~0xffffffffe0230000"}
    with recording("--no-source", "--", *command, rate=1999, status=killed, env=environ) as done:
        pass

    assert_share(done.of_process("openssl"), lambda line: not line.cut, 0.99)
