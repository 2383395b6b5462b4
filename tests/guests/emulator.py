"""Boots a disk in QEMU, emulated and with no network."""

import subprocess
import time
from typing import NamedTuple

# Twice what the longest test takes on a slow machine.
PATIENCE_SECONDS = 1000


class Machine(NamedTuple):
    # As Debian and as `uname -m` spell it.
    architecture: str
    name: str
    # Of a user address, in Debian's kernels. arm64 signs return addresses in the other bits.
    address_bits: int
    qemu: tuple[str, ...]
    console: str
    boot_options: tuple[str, ...] = ()

    @property
    def toolchain(self):
        return f"{self.name}-linux-gnu-"


AMD64 = Machine(
    *("amd64", "x86_64", 64),
    ("qemu-system-x86_64", "-machine", "q35", "-cpu", "Nehalem"),
    "ttyS0",
    # In QEMU 7.2, cmpxchg16b may leave a pointer in the flags, and the kernel's allocator then
    # panics. The CPU keeps the instruction, which numpy's baseline includes.
    ("clearcpuid=cx16",),
)
# This CPU really signs return addresses, with an algorithm that is quick to emulate.
ARM64 = Machine(
    *("arm64", "aarch64", 48),
    ("qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off,sme=off"),
    "ttyAMA0",
)

# The guest's clocks count instructions, at one in 2 ns, and skip the time that it would be idle.
# So however busy the host is, no timer is late and the agent keeps the same pace with its target.
# QEMU would run several such CPUs in turns, each losing the others' time, so there is only one.
COUNTED_TIME = ("-smp", "1", "-icount", "shift=1,sleep=off")
REAL_TIME = ("-smp", "2")


def boot(machine, processors, memory, image, disk, boot_options):
    """Returns what was on the console, once the guest has powered off or panicked."""
    command_line = [
        *(f"console={machine.console}", "root=/dev/nvme0n1", "rw", "quiet"),
        *("oops=panic", "panic=-1", *machine.boot_options, *boot_options),
    ]
    log = disk.with_name("console")
    qemu = [
        *(*machine.qemu, "-accel", "tcg", *processors, "-m", memory),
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
        assert silence < PATIENCE_SECONDS, f"the guest hung:\n{log.read_text(errors='replace')}"
        time.sleep(0.2)
    assert emulator.returncode == 0, "QEMU failed"
