"""Runs tests of this checkout in a QEMU guest: Debian under systemd, emulated, with no network."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.guests import debian, emulator, verdict
from tests.guests.inside.layout import (
    CLASSES,
    HOME,
    HOSTNAME,
    MODULES,
    NODE_ROOT,
    TIDPROF_TREE,
    TREES,
)
from tests.guests.packages import CHECKOUT, INTERPRETER
from tests.live import workloads


class Kernel(NamedTuple):
    machine: emulator.Machine
    # Only the cloud kernels have NVMe and ext4 built in, and so boot without an initramfs.
    metapackage: str
    # Of Debian, for the kernel and the root. By default this machine's.
    release: str | None = None


KERNELS = {
    "6.1": Kernel(emulator.AMD64, "linux-image-cloud-amd64"),
    "6.12": Kernel(emulator.AMD64, "linux-image-6.12-cloud-amd64"),
    "arm64": Kernel(emulator.ARM64, "linux-image-cloud-arm64"),
    "debian-13": Kernel(emulator.AMD64, "linux-image-cloud-amd64", "trixie"),
}


class Job(NamedTuple):
    """A file of tests in `inside`, and what its guest must have."""

    name: str
    # Each is the arguments of a call of `workloads.build`, to be made beforehand.
    programs: tuple = ()
    # Besides those that every guest has, which do not include bcc.
    debian_packages: tuple[str, ...] = ()
    with_runtimes: bool = False
    # Each is a release of Debian and a package of it, to be run in a chroot.
    trees: tuple[tuple[str, str], ...] = ()
    # Files and directories for its home, each after its name there.
    files: tuple[tuple[str, Path], ...] = ()
    # Whether to take the compiled programs out of tidprof, so that it needs the guest's bcc.
    compiles: bool = False
    memory: str = "2G"
    processors: tuple[str, ...] = emulator.COUNTED_TIME
    boot_options: tuple[str, ...] = ()
    pytest_options: tuple[str, ...] = ()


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
_SYSTEMD_OPTIONS = (
    *("systemd.unit=job.service", "systemd.show_status=no", f"systemd.hostname={HOSTNAME}"),
    # Emulation on a busy machine stretches a start of one second to minutes.
    f"systemd.default_timeout_start_sec={emulator.PATIENCE_SECONDS}",
)


def run_job(job, kernel, packages):
    """Return what the guest printed. It has failed unless it said that its tests passed."""
    machine = kernel.machine
    root = debian.root_tree(machine.architecture, job.debian_packages, kernel.release)
    boot = debian.kernel_tree(machine.architecture, kernel.metapackage, kernel.release)
    with tempfile.TemporaryDirectory(dir=debian.GUESTS) as scratch:
        tree, disk = Path(scratch, "tree"), Path(scratch, "disk")
        # Links will do, since files are only added.
        subprocess.run(["cp", "--archive", "--link", root, tree], check=True)
        home = tree / HOME.relative_to("/")
        _add_tests(home, machine, job.programs)
        _add_tidprof(home / TIDPROF_TREE.name, packages, machine, job.compiles)
        for name, path in job.files:
            subprocess.run(["cp", "--recursive", "--dereference", path, home / name], check=True)
        if job.with_runtimes:
            _add_runtimes(home, machine)
        (home / TREES.name).mkdir()
        for release, name in job.trees:
            _add_tree(home / TREES.name / name, machine, release, name)
        shutil.copytree(boot / "modules", home / MODULES.name)
        (home / "job.sh").write_text(_script(job))
        (tree / "etc/systemd/system/job.service").write_text(_JOB_UNIT)

        def boot_a_fresh_disk():
            disk.unlink(missing_ok=True)
            subprocess.run(["/sbin/mke2fs", "-qt", "ext4", "-d", tree, disk, "6G"], check=True)
            options = (*_SYSTEMD_OPTIONS, *job.boot_options)
            image = boot / "vmlinuz"
            return emulator.boot(machine, job.processors, job.memory, image, disk, options)

        return verdict.boot_until_judged(boot_a_fresh_disk)


def _add_tests(home, machine, programs):
    shutil.copytree(CHECKOUT / "tests", home / "tests", ignore=lambda *_: ["__pycache__"])
    shutil.copy(CHECKOUT / "pyproject.toml", home)
    prebuilt = home / workloads.PREBUILT.relative_to(CHECKOUT)
    for recipe in programs:
        workloads.build_in(prebuilt, *recipe, toolchain=machine.toolchain)


def _add_tidprof(place, packages, machine, compiles):
    shutil.copytree(packages.tree(machine.name), place)
    libraries = next(place.glob("lib/python3*/site-packages"))
    shutil.copytree(packages.pytest_libraries(), libraries, dirs_exist_ok=True)
    if compiles:
        shutil.rmtree(libraries / "tidprof/kernel/loading/compiled")


def _add_tree(place, machine, release, package):
    tree = debian.program_tree(machine.architecture, release, package)
    subprocess.run(["cp", "--archive", "--link", tree, place], check=True)


def _add_runtimes(home, machine):
    _add_tree(home / NODE_ROOT.name, machine, "trixie", "nodejs")
    sources = (workloads.WORKLOADS / "java").glob("*.java")
    subprocess.run(["javac", "--release", "17", "-d", home / CLASSES.name, *sources], check=True)


def _script(job):
    pytest = [
        *(f"{TIDPROF_TREE}/{INTERPRETER}", "-m", "pytest"),
        *(f"tests/guests/inside/{job.name}.py", *job.pytest_options),
        # The conftest files above that directory are for the host, and slow to import.
        *("--confcutdir=tests/guests/inside", "-v", "--color=no", "--tb=short", "--durations=5"),
    ]
    # Emulated, it takes minutes to compile and verify the programs of the waiting modes.
    command = f"TIDPROF_TEST_PATIENCE=600 {shlex.join(pytest)}"
    # Powering off does not wait for the serial line.
    return f'uname -srm\n{command}\necho "{verdict.RESULT} $?"\nsleep 1\n'
