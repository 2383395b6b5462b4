"""Runs tests of this checkout in a QEMU guest: Debian under systemd, emulated, with no network."""

import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.guests import debian

CHECKOUT = Path(__file__).parents[2]
# Where the guest has the tests and the package.
HOME = Path("/opt/tests")
PACKAGE = HOME / "tidprof.deb"
# Several times what the longest job takes on a busy machine.
_PATIENCE_SECONDS = 1500
# Tests that change the whole machine run only on one of this name.
HOSTNAME = "tidprof-guest"
_RESULT = "guest job ended with status"


class Machine(NamedTuple):
    architecture: str
    qemu: tuple[str, ...]
    console: str


class Kernel(NamedTuple):
    machine: Machine
    # Only the cloud kernels have NVMe and ext4 built in, and so boot without an initramfs.
    metapackage: str


AMD64 = Machine("amd64", ("qemu-system-x86_64", "-machine", "q35", "-cpu", "Nehalem"), "ttyS0")
KERNELS = {
    "6.1": Kernel(AMD64, "linux-image-cloud-amd64"),
    "6.12": Kernel(AMD64, "linux-image-6.12-cloud-amd64"),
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


def run_tests(kernel, package, *pytest_arguments, boot_options=()):
    """Return what the guest printed. It has failed unless it said that its tests passed."""
    machine = kernel.machine
    root = debian.root_tree(machine.architecture)
    image = debian.kernel_image(machine.architecture, kernel.metapackage)
    with tempfile.TemporaryDirectory(dir=debian.GUESTS) as scratch:
        tree, disk = Path(scratch, "tree"), Path(scratch, "disk")
        subprocess.run(["cp", "-a", root, tree], check=True)
        _add_job(tree, package, pytest_arguments)
        subprocess.run(["/sbin/mke2fs", "-qt", "ext4", "-d", tree, disk, "2G"], check=True)
        console = _boot(machine, image, disk, boot_options)
    print(console)
    assert re.findall(rf"{_RESULT} (\d+)", console) == ["0"], "the guest's tests did not pass"
    return console


def _add_job(tree, package, pytest_arguments):
    home = tree / HOME.relative_to("/")
    shutil.copytree(CHECKOUT / "tests", home / "tests", ignore=lambda *_: ["__pycache__"])
    shutil.copy(CHECKOUT / "pyproject.toml", home)
    shutil.copy(package, home / PACKAGE.name)
    # The tests run on a copy of the package's environment, so that they can install and remove it.
    subprocess.run(["dpkg-deb", "--extract", package, home / "package"], check=True)
    libraries = next(home.glob("package/usr/lib/tidprof/lib/*/site-packages"))
    (libraries / "pytest.pth").write_text("/usr/lib/python3/dist-packages\n")
    pytest = shlex.join(["package/usr/lib/tidprof/bin/python3", "-m", "pytest", *pytest_arguments])
    job = f'uname -srm\n{pytest} -v --color=no --tb=short --durations=3\necho "{_RESULT} $?"\n'
    # Powering off does not wait for the serial line.
    (home / "job.sh").write_text(job + "sleep 1\n")
    (tree / "etc/systemd/system/job.service").write_text(_JOB_UNIT)


def _boot(machine, image, disk, boot_options):
    command_line = [
        *(f"console={machine.console}", "root=/dev/nvme0n1", "rw", "quiet", "panic=-1"),
        *("systemd.unit=job.service", "systemd.show_status=no", f"systemd.hostname={HOSTNAME}"),
        # Emulation on a busy machine stretches a start of one second to minutes.
        f"systemd.default_timeout_start_sec={_PATIENCE_SECONDS}",
        *boot_options,
    ]
    log = disk.with_name("console")
    qemu = [
        *("nice", *machine.qemu, "-accel", "tcg", "-smp", "2", "-m", "2G"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{log}", "-kernel", image, "-append", " ".join(command_line)),
        *("-drive", f"file={disk},format=raw,if=none,id=root,cache=unsafe"),
        *("-device", "nvme,drive=root,serial=root"),
    ]
    try:
        subprocess.run(qemu, stdin=subprocess.DEVNULL, check=True, timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise AssertionError(f"the guest hung:\n{log.read_text(errors='replace')}") from None
    return log.read_text(errors="replace")
