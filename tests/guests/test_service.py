from tests.guests.guest import KERNELS, run_tests


def test_the_package_under_systemd(package):
    # Each step builds on the one before, so the first failure is the one to read.
    steps = ("tests/guests/inside/package.py", "--exitfirst")
    run_tests(KERNELS["6.1"], package, *steps, boot_options=["delayacct"], programs=[["tenant.c"]])
