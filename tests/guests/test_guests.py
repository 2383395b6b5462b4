"""The jobs that run in guests, the longest first."""

import pytest

from tests.guests import images
from tests.guests.emulator import REAL_TIME
from tests.guests.guest import KERNELS, Job, run_job
from tests.guests.inside.programs import LIVES, PLUGINS, SHAPES, SMALL_JIT, SORTING
from tests.live.tools import tool

BCC = "python3-bpfcc"
ENGINES = (
    *("apparmor", "containerd", "containernetworking-plugins", "docker.io", "docker-cli"),
    *("etcd-server", "iproute2", "openssl", "podman", "rpm", "runc"),
)
# Each step builds on the one before, so the first failure is the one to read.
IN_ORDER = ("--exitfirst",)
# These run in real time, so two at once would starve each other past their programs' timeouts.
ON_TWO_CPUS = pytest.mark.xdist_group("two-cpus")


@ON_TWO_CPUS
@pytest.mark.needs("kubernetes-server")
@pytest.mark.needs("kubernetes-client")
@pytest.mark.needs("prometheus")
def test_kubernetes(packages):
    programs = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet")
    files = (
        *((name, tool("kubernetes-server", name)) for name in programs),
        ("kubectl", tool("kubernetes-client", "kubectl")),
        ("prometheus", tool("prometheus", "prometheus")),
        ("pause.tar", images.pause(packages)),
        *image_files(packages),
    )
    job = Job("kubernetes", (), ENGINES, files=files, memory="5G", processors=REAL_TIME)
    run_job(job._replace(pytest_options=IN_ORDER), KERNELS["debian-13"], packages)


@ON_TWO_CPUS
@pytest.mark.tier("rest")
def test_podman_docker_and_containerd(packages):
    job = Job("engines", (), ENGINES, files=image_files(packages), processors=REAL_TIME)
    run_job(job, KERNELS["debian-13"], packages)


def image_files(packages):
    return ("python.tar", images.python(packages)), ("tidprof.tar", packages.wrapped("image"))


@pytest.mark.tier("rest")
def test_the_package_under_systemd(packages):
    job = Job(
        "package",
        programs=[["tenant.c"]],
        debian_packages=("bpftool",),
        files=(("tidprof.deb", packages.wrapped("deb")),),
        boot_options=("delayacct",),
        pytest_options=IN_ORDER,
    )
    run_job(job, KERNELS["6.1"], packages)


@pytest.mark.tier("rest")
def test_an_upgrade_from_the_last_release(packages):
    files = ("tidprof.deb", packages.wrapped("deb")), ("released.deb", packages.released_deb())
    run_job(Job("upgrade", (), (BCC,), files=files), KERNELS["6.1"], packages)


@pytest.mark.tier("rest")
def test_the_rpm(packages):
    files = (("tidprof.rpm", packages.wrapped("rpm")),)
    job = Job("rpm", (), ENGINES, files=files, pytest_options=IN_ORDER)
    run_job(job, KERNELS["debian-13"], packages)


@pytest.mark.tier("rest")
def test_debian_13_with_its_own_bcc(packages):
    job = Job("core", [SHAPES["x86_64"]], (BCC,), compiles=True)
    assert "deb13" in run_job(job, KERNELS["debian-13"], packages)


@pytest.mark.tier("rest")
def test_runtimes_on_arm64(packages):
    job = Job("runtimes", [SORTING], (BCC, "openjdk-17-jre-headless"), with_runtimes=True)
    assert " aarch64" in run_job(job, KERNELS["arm64"], packages)


@pytest.mark.tier("rest")
def test_scripts_on_arm64(packages):
    later = (("trixie", name) for name in ("ruby3.3", "php8.4-cli", "libmozjs-128-dev"))
    job = Job("scripts", (), ("ruby", "php8.2-cli"), trees=(*later, ("bookworm", "nodejs")))
    assert " aarch64" in run_job(job, KERNELS["arm64"], packages)


@pytest.mark.tier("rest")
def test_firefox_on_arm64(packages):
    job = Job("firefox", (), ("firefox-esr",))
    assert " aarch64" in run_job(job, KERNELS["arm64"], packages)


@ON_TWO_CPUS
@pytest.mark.tier("rest")
def test_what_befalls_a_host(packages):
    job = Job("hosts", [SHAPES["x86_64"], LIVES], ("bindfs",), processors=REAL_TIME)
    assert "Linux 6.12." in run_job(job, KERNELS["6.12"], packages)


@pytest.mark.tier("rest")
def test_mounts_that_hang(packages):
    programs = [SHAPES["x86_64"], SMALL_JIT, *PLUGINS]
    run_job(Job("mounts", programs, ("bindfs",)), KERNELS["6.12"], packages)


@pytest.mark.tier("rest")
def test_the_budget_of_bpf(packages):
    run_job(Job("budget", [SHAPES["x86_64"]]), KERNELS["6.1"], packages)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param("arm64", "6.1", marks=pytest.mark.tier("slice"), id="arm64"),
        pytest.param("6.1", "6.1", marks=pytest.mark.tier("slice"), id="6.1"),
        pytest.param("6.12", "6.12", marks=pytest.mark.tier("rest"), id="6.12"),
    ],
)
def test_the_core(name, version, packages):
    machine = KERNELS[name].machine
    job = Job("core", [SHAPES[machine.name]])
    console = run_job(job, KERNELS[name], packages)

    assert f"Linux {version}." in console
    assert f" {machine.name}" in console
