"""Each kernel's verifier accepts the BPF programs, and they give the same stacks there."""

import pytest

from tests.guests.guest import KERNELS, run_tests


@pytest.mark.parametrize("version", KERNELS)
def test_whole_stacks(version, package):
    console = run_tests(KERNELS[version], package, "tests/guests/inside/stacks.py")
    assert f"Linux {version}." in console
