"""What the host must offer before anything is loaded. Each check raises with the fix."""

import os
import platform
from enum import IntEnum
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel.syscall import NUMBERS_BY_MACHINE
from tidprof.process import procfs

_MAX_RATE_SETTING = Path("/proc/sys/kernel/perf_event_max_sample_rate")
_INITIAL_USER_NAMESPACE = 0xEFFFFFFD
# The kernel fires a cpu-clock timer no more often than every 10 µs, whatever it is asked.
_FASTEST_TIMER = 100_000


class Capability(IntEnum):
    """The capabilities that tidprof uses, as include/uapi/linux/capability.h numbers them."""

    DAC_READ_SEARCH = 2
    SYS_PTRACE = 19
    SYS_ADMIN = 21
    SYSLOG = 34
    PERFMON = 38
    BPF = 39
    CHECKPOINT_RESTORE = 40


def has_capability(capability: Capability) -> bool:
    status = procfs.read_file(os.getpid(), "status") or b""
    effective = status.partition(b"\nCapEff:")[2].split(None, 1)[:1] or [b"0"]
    return bool(int(effective[0], 16) >> capability & 1)


def check_machine() -> None:
    if platform.system() != "Linux" or platform.machine() not in NUMBERS_BY_MACHINE:
        raise TidprofError(
            f"tidprof samples on x86-64 and arm64 Linux, and this is {platform.machine()} "
            f"{platform.system()}."
        )


def check_proc() -> None:
    try:
        is_ours = os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        is_ours = False
    if not is_ours:
        raise TidprofError(
            "/proc is not that of tidprof's PID namespace, so its ids are other processes'. "
            "Mount the namespace's own, as 'unshare --mount-proc' does."
        )


def check_sys() -> None:
    for path in ("/sys/devices/system/cpu/online", "/sys/kernel/mm"):
        if not os.path.exists(path):
            raise TidprofError(
                f"{path} is missing or hidden. Mount /sys, read-only; in a container, mount the "
                "host's (-v /sys:/sys:ro)."
            )


def check_privileges() -> None:
    enough = has_capability(Capability.SYS_ADMIN) or (
        has_capability(Capability.BPF) and has_capability(Capability.PERFMON)
    )
    if not enough:
        raise TidprofError(
            "sampling needs privileges. Run tidprof with sudo, or with CAP_BPF and CAP_PERFMON, or "
            "CAP_SYS_ADMIN (in a container: --cap-add, or securityContext.capabilities)."
        )
    namespace = Path("/proc/self/ns/user")
    if namespace.exists() and namespace.stat().st_ino != _INITIAL_USER_NAMESPACE:
        raise TidprofError(
            "tidprof is in a user namespace, whose privileges do not extend to BPF. "
            "Run it with sudo on the host, which can profile containers too."
        )


def max_rate() -> int:
    try:
        return min(int(_MAX_RATE_SETTING.read_text()), _FASTEST_TIMER)
    except OSError:
        return _FASTEST_TIMER


def check_rate(rate: int) -> None:
    if rate > (limit := max_rate()):
        other_fix = ", or raise kernel.perf_event_max_sample_rate" if rate <= _FASTEST_TIMER else ""
        raise TidprofError(
            f"{rate} Hz is above the kernel's limit of {limit} Hz. "
            f"Use -F {limit} or less{other_fix}."
        )
