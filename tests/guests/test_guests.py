"""The jobs that run in guests, the longest first."""

import pytest

from tests.guests.emulator import REAL_TIME
from tests.guests.guest import KERNELS, Job, run_job
from tests.guests.inside.programs import LIVES, PLUGINS, SHAPES, SMALL_JIT, SORTING

BCC = "python3-bpfcc"


@pytest.mark.tier("rest")
def test_the_package_under_systemd(package):
    job = Job(
        "package",
        programs=[["tenant.c"]],
        debian_packages=(BCC, "bpftool"),
        boot_options=("delayacct",),
        # Each step builds on the one before, so the first failure is the one to read.
        pytest_options=("--exitfirst",),
    )
    run_job(job, KERNELS["6.1"], package)


@pytest.mark.tier("rest")
def test_runtimes_on_arm64(package_for):
    job = Job("runtimes", [SORTING], (BCC, "openjdk-17-jre-headless"), with_runtimes=True)
    assert " aarch64" in run_job(job, KERNELS["arm64"], package_for("arm64"))


@pytest.mark.tier("rest")
def test_scripts_on_arm64(package_for):
    later = (("trixie", name) for name in ("ruby3.3", "php8.4-cli", "libmozjs-128-dev"))
    job = Job("scripts", (), ("ruby", "php8.2-cli"), trees=(*later, ("bookworm", "nodejs")))
    assert " aarch64" in run_job(job, KERNELS["arm64"], package_for("arm64"))


@pytest.mark.tier("rest")
def test_firefox_on_arm64(package_for):
    job = Job("firefox", (), ("firefox-esr",))
    assert " aarch64" in run_job(job, KERNELS["arm64"], package_for("arm64"))


@pytest.mark.tier("rest")
def test_what_befalls_a_host(package):
    job = Job("hosts", [SHAPES["x86_64"], LIVES], ("bindfs",), processors=REAL_TIME)
    assert "Linux 6.12." in run_job(job, KERNELS["6.12"], package)


@pytest.mark.tier("rest")
def test_mounts_that_hang(package):
    programs = [SHAPES["x86_64"], SMALL_JIT, *PLUGINS]
    run_job(Job("mounts", programs, ("bindfs",)), KERNELS["6.12"], package)


@pytest.mark.tier("rest")
def test_the_budget_of_bpf(package):
    run_job(Job("budget", [SHAPES["x86_64"]]), KERNELS["6.1"], package)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param("arm64", "6.1", marks=pytest.mark.tier("slice"), id="arm64"),
        pytest.param("6.1", "6.1", marks=pytest.mark.tier("slice"), id="6.1"),
        pytest.param("6.12", "6.12", marks=pytest.mark.tier("rest"), id="6.12"),
    ],
)
def test_the_core(name, version, package_for):
    machine = KERNELS[name].machine
    job = Job("core", [SHAPES[machine.name]])
    console = run_job(job, KERNELS[name], package_for(machine.architecture))

    assert f"Linux {version}." in console
    assert f" {machine.name}" in console
