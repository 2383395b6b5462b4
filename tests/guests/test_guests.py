"""The jobs that run in guests, in an order in which two at a time end together."""

from tests.guests.guest import KERNELS, run_tests
from tests.guests.inside.programs import HOST_CASES, SHAPES, SORTING

CORE, HOSTS, RUNTIMES, PACKAGE = (
    f"tests/guests/inside/{name}.py" for name in ("core", "hosts", "runtimes", "package")
)


def test_6_12_and_what_befalls_a_host(package):
    programs = [SHAPES["x86_64"], *HOST_CASES]
    assert "Linux 6.12." in run_tests(KERNELS["6.12"], package, CORE, HOSTS, programs=programs)


def test_6_1(package):
    assert "Linux 6.1." in run_tests(KERNELS["6.1"], package, CORE, programs=[SHAPES["x86_64"]])


def test_arm64(package_for):
    options = {"programs": [SHAPES["aarch64"], SORTING], "with_runtimes": True}
    console = run_tests(KERNELS["arm64"], package_for("arm64"), CORE, RUNTIMES, **options)
    assert " aarch64" in console


def test_the_package_under_systemd(package):
    # Each step builds on the one before, so the first failure is the one to read.
    options = {"boot_options": ["delayacct"], "programs": [["tenant.c"]]}
    run_tests(KERNELS["6.1"], package, PACKAGE, "--exitfirst", **options)
