"""Runs tests of this checkout in a QEMU guest: Debian under systemd, emulated, with no network."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.guests import debian
from tests.live import workloads

CHECKOUT = Path(__file__).parents[2]
# Where the guest has the tests and the package.
HOME = Path("/opt/tests")
PACKAGE = HOME / "tidprof.deb"
MODULES = HOME / "modules"
CLASSES = HOME / "classes"
# Debian 12 has node 18, whose structures are not read, so node runs in a chroot of Debian 13.
NODE_ROOT = HOME / "node"
# Twice what the longest job takes on a slow machine.
_PATIENCE_SECONDS = 2000
# QEMU 7.2 may run a stale breakpoint while another CPU patches the kernel's code, even at boot.
_EMULATOR_FAULT = re.compile(r"int3: 0000 \[#1\]")
_MAX_BOOTS = 3
# Tests that change the whole machine run only on one of this name.
HOSTNAME = "tidprof-guest"
_RESULT = "guest job ended with status"


class Machine(NamedTuple):
    architecture: str
    qemu: tuple[str, ...]
    console: str
    toolchain: str
    boot_options: tuple[str, ...] = ()


class Kernel(NamedTuple):
    machine: Machine
    # Only the cloud kernels have NVMe and ext4 built in, and so boot without an initramfs.
    metapackage: str


AMD64 = Machine(
    "amd64",
    ("qemu-system-x86_64", "-machine", "q35", "-cpu", "Nehalem"),
    "ttyS0",
    "x86_64-linux-gnu-",
    # In QEMU 7.2, cmpxchg16b may leave a pointer in the flags, and the kernel's allocator then
    # panics. The CPU keeps the instruction, which numpy's baseline includes.
    ("clearcpuid=cx16",),
)
# This CPU really signs return addresses, with an algorithm that is quick to emulate.
ARM64 = Machine(
    "arm64",
    ("qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off,sme=off"),
    "ttyAMA0",
    "aarch64-linux-gnu-",
)
KERNELS = {
    "6.1": Kernel(AMD64, "linux-image-cloud-amd64"),
    "6.12": Kernel(AMD64, "linux-image-6.12-cloud-amd64"),
    "arm64": Kernel(ARM64, "linux-image-cloud-arm64"),
}

_JOB_UNIT = f"""\
[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
WorkingDirectory={HOME}
ExecStart=/bin/sh {HOME}/job.sh
StandardOutput=file:/dev/console
"""


def run_tests(
    kernel, package, *pytest_arguments, boot_options=(), programs=(), with_runtimes=False
):
    """Return what the guest printed. It has failed unless it said that its tests passed.

    Each of `programs` is the arguments of a call of `workloads.build`, to be made beforehand.
    """
    machine = kernel.machine
    root = debian.root_tree(machine.architecture)
    boot = debian.kernel_tree(machine.architecture, kernel.metapackage)
    with tempfile.TemporaryDirectory(dir=debian.GUESTS) as scratch:
        tree, disk = Path(scratch, "tree"), Path(scratch, "disk")
        # Links will do, since files are only added.
        subprocess.run(["cp", "--archive", "--link", root, tree], check=True)
        home = tree / HOME.relative_to("/")
        _add_tests(home, package, machine, programs)
        if with_runtimes:
            _add_runtimes(home, machine)
        shutil.copytree(boot / "modules", home / MODULES.name)
        (home / "job.sh").write_text(_job(pytest_arguments))
        (tree / "etc/systemd/system/job.service").write_text(_JOB_UNIT)
        for _ in range(_MAX_BOOTS):
            disk.unlink(missing_ok=True)
            subprocess.run(["/sbin/mke2fs", "-qt", "ext4", "-d", tree, disk, "2G"], check=True)
            console = _boot(machine, boot / "vmlinuz", disk, boot_options)
            print(console)
            if not _EMULATOR_FAULT.search(console):
                break
    assert re.findall(rf"{_RESULT} (\d+)", console) == ["0"], "the guest's tests did not pass"
    return console


def load_module(name):
    """For a test inside a guest. The 6.12 kernels have fuse built in, and so no file for it."""
    for module in MODULES.glob(f"{name}.ko"):
        image = module.read_bytes()
        failed = ctypes.CDLL(None, use_errno=True).init_module(image, len(image), b"")
        assert not failed, os.strerror(ctypes.get_errno())


def _add_tests(home, package, machine, programs):
    shutil.copytree(CHECKOUT / "tests", home / "tests", ignore=lambda *_: ["__pycache__"])
    shutil.copy(CHECKOUT / "pyproject.toml", home)
    shutil.copy(package, home / PACKAGE.name)
    prebuilt = home / workloads.PREBUILT.relative_to(CHECKOUT)
    for recipe in programs:
        workloads.build_in(prebuilt, *recipe, toolchain=machine.toolchain)
    # The tests run on a copy of the package's environment, so that they can install and remove it.
    subprocess.run(["dpkg-deb", "--extract", package, home / "package"], check=True)
    libraries = next(home.glob("package/usr/lib/tidprof/lib/*/site-packages"))
    (libraries / "pytest.pth").write_text("/usr/lib/python3/dist-packages\n")


def _add_runtimes(home, machine):
    node = debian.program_tree(machine.architecture, "trixie", "nodejs")
    subprocess.run(["cp", "--archive", "--link", node, home / NODE_ROOT.name], check=True)
    sources = (workloads.WORKLOADS / "java").glob("*.java")
    subprocess.run(["javac", "--release", "17", "-d", home / CLASSES.name, *sources], check=True)


def _job(pytest_arguments):
    pytest = ["package/usr/lib/tidprof/bin/python3", "-m", "pytest", *pytest_arguments]
    # Emulated, it takes minutes to compile and verify the programs of the waiting modes.
    command = f"TIDPROF_TEST_PATIENCE=600 {shlex.join(pytest)}"
    # The conftest files above that directory are for the host, and slow to import.
    options = "--confcutdir=tests/guests/inside -v --color=no --tb=short --durations=5"
    # Powering off does not wait for the serial line.
    return f'uname -srm\n{command} {options}\necho "{_RESULT} $?"\nsleep 1\n'


def _boot(machine, image, disk, boot_options):
    command_line = [
        *(f"console={machine.console}", "root=/dev/nvme0n1", "rw", "quiet", "panic=-1"),
        *("systemd.unit=job.service", "systemd.show_status=no", f"systemd.hostname={HOSTNAME}"),
        # Emulation on a busy machine stretches a start of one second to minutes.
        f"systemd.default_timeout_start_sec={_PATIENCE_SECONDS}",
        *machine.boot_options,
        *boot_options,
    ]
    log = disk.with_name("console")
    qemu = [
        *(*machine.qemu, "-accel", "tcg", "-smp", "2", "-m", "2G"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{log}", "-kernel", image, "-append", " ".join(command_line)),
        *("-drive", f"file={disk},format=raw,if=none,id=root,cache=unsafe"),
        *("-device", "nvme,drive=root,serial=root"),
    ]
    log.touch()
    with subprocess.Popen(qemu, stdin=subprocess.DEVNULL) as emulator:
        try:
            _await_end(emulator, log)
        finally:
            emulator.kill()
    return log.read_text(errors="replace")


def _await_end(emulator, log):
    """A slow guest still reports each test as it ends."""
    while emulator.poll() is None:
        silence = time.time() - log.stat().st_mtime
        assert silence < _PATIENCE_SECONDS, f"the guest hung:\n{log.read_text(errors='replace')}"
        time.sleep(1)
    assert emulator.returncode == 0, "QEMU failed"
