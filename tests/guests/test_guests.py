"""The jobs that run in guests, the longest first, so that two at a time end together."""

import pytest

from tests.guests.guest import KERNELS, run_tests
from tests.guests.inside.programs import HOST_CASES, SHAPES, SORTING

INSIDE = "tests/guests/inside"


def test_arm64(package_for):
    tests = f"{INSIDE}/stacks.py", f"{INSIDE}/runtimes.py"
    options = {"programs": [SHAPES["aarch64"], SORTING], "with_runtimes": True}
    console = run_tests(KERNELS["6.1-arm64"], package_for("arm64"), *tests, **options)
    assert " aarch64" in console


def test_the_package_under_systemd(package):
    # Each step builds on the one before, so the first failure is the one to read.
    steps = (f"{INSIDE}/package.py", "--exitfirst")
    run_tests(KERNELS["6.1"], package, *steps, boot_options=["delayacct"], programs=[["tenant.c"]])


@pytest.mark.parametrize(("version", "jobs"), [("6.12", ["stacks", "hosts"]), ("6.1", ["stacks"])])
def test_x86_64(version, jobs, package):
    tests = (f"{INSIDE}/{job}.py" for job in jobs)
    console = run_tests(KERNELS[version], package, *tests, programs=[SHAPES["x86_64"], *HOST_CASES])
    assert f"Linux {version}." in console
