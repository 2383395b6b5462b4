"""Each kernel's verifier accepts the BPF programs, and they give the same stacks there."""

import pytest

from tests.guests.guest import KERNELS, run_tests


@pytest.mark.parametrize("version", ["6.1", "6.12"])
def test_whole_stacks(version, package):
    shapes = ["shapes.c", "-fno-builtin", "-Wl,-z,lazy"]
    tests = "tests/guests/inside/stacks.py"
    console = run_tests(KERNELS[version], package, tests, programs=[shapes])
    assert f"Linux {version}." in console
