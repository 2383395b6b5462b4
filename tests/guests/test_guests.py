"""The jobs that run in guests, the longest first, so that two at a time end together."""

import pytest

from tests.guests.guest import KERNELS, run_tests
from tests.guests.inside.programs import HOST_CASES, SHAPES, SORTING

INSIDE = "tests/guests/inside"


def test_the_package_under_systemd(package):
    # Each step builds on the one before, so the first failure is the one to read.
    steps = (f"{INSIDE}/package.py", "--exitfirst")
    run_tests(KERNELS["6.1"], package, *steps, boot_options=["delayacct"], programs=[["tenant.c"]])


def test_what_befalls_a_host(package):
    programs = [SHAPES["x86_64"], *HOST_CASES]
    run_tests(KERNELS["6.12"], package, f"{INSIDE}/hosts.py", programs=programs)


def test_node_and_the_jvm_on_arm64(package_for):
    options = {"programs": [SORTING], "with_runtimes": True}
    run_tests(KERNELS["6.1-arm64"], package_for("arm64"), f"{INSIDE}/runtimes.py", **options)


@pytest.mark.parametrize("name", ["6.12-arm64", "6.1", "6.12"])
def test_the_core(name, package_for):
    kernel = KERNELS[name]
    machine = kernel.machine.toolchain.partition("-")[0]
    package = package_for(kernel.machine.architecture)
    console = run_tests(kernel, package, f"{INSIDE}/core.py", programs=[SHAPES[machine]])
    assert f"Linux {name.partition('-')[0]}." in console
    assert f" {machine}" in console
