import errno
import os
from ctypes import c_uint32

import pytest

from tidprof.errors import TidprofError
from tidprof.kernel import maps
from tidprof.kernel.loading import hazards

DEBIAN = "#1 SMP PREEMPT_DYNAMIC Debian {} (2023-05-08)"


@pytest.mark.parametrize(
    ("release", "build", "signature", "freezes"),
    [
        ("5.18.19", "#1 SMP", "", False),
        ("5.19.0-rc1", "#1 SMP", "", True),
        ("6.0.12-300.fc37.x86_64", "#1 SMP", "", True),
        ("6.1.35", "#1 SMP", "", True),
        ("6.1.36", "#1 SMP", "", False),
        ("6.1.0-9-amd64", DEBIAN.format("6.1.27-1"), "", True),
        ("6.1.0-10-amd64", DEBIAN.format("6.1.37-1"), "", False),
        ("6.1.0-rpi7-rpi-v8", DEBIAN.format("1:6.1.63-1+rpt1"), "", False),
        ("6.2.0-39-generic", "#40-Ubuntu SMP", "Ubuntu 6.2.0-39.40-generic 6.2.16\n", True),
        ("6.1.0-1036-oem", "#36-Ubuntu SMP", "Ubuntu 6.1.0-1036.36-oem 6.1.69\n", False),
        ("6.3.9-arch1-1", "#1 SMP", "", True),
        ("6.3.10", "#1 SMP", "", False),
        ("6.12.100+deb12-amd64", DEBIAN.format("6.12.100-1~deb12u1"), "", False),
    ],
)
def test_which_kernels_can_freeze(release, build, signature, freezes):
    assert hazards.can_freeze(hazards.upstream_version(release, build, signature)) is freezes


def test_such_a_kernel_is_refused_with_the_reason_and_the_override(monkeypatch):
    """The kernel's BTF is the real one, and so must be that of a hardened build."""
    monkeypatch.setattr(hazards, "upstream_version", lambda *_: (6, 1, 27))
    with pytest.raises(TidprofError, match=r"freeze.*6\.1\.27.*TIDPROF_ALLOW_UNSAFE_KERNEL=1"):
        hazards.check_kernel()

    monkeypatch.setenv("TIDPROF_ALLOW_UNSAFE_KERNEL", "1")
    hazards.check_kernel()


@pytest.mark.parametrize(("refusals", "is_done"), [(3, True), (1000, False)])
def test_a_busy_map_is_tried_again_and_never_raises(monkeypatch, refusals, is_done):
    left = iter(range(refusals))

    def busy_at_first(*_):
        if next(left, None) is not None:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))

    monkeypatch.setattr(maps, "bpf", busy_at_first)
    assert maps.Map(0, c_uint32, c_uint32).put(c_uint32(1), c_uint32(2)) is is_done
