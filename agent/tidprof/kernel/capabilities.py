"""Gives up capabilities for good."""

import ctypes
import os
import struct
from collections.abc import Iterable

from tidprof.kernel.loading.requirements import Capability

NET_ADMIN = 12
_SETPCAP = 8
_VERSION_3 = 0x20080522
_DROP_FROM_BOUNDING_SET, _SET_NO_NEW_PRIVILEGES = 24, 38
# Effective, permitted and inheritable: their low halves, then their high halves.
_SETS = struct.Struct("6I")
_libc = ctypes.CDLL(None, use_errno=True)

# What reading other users' processes, naming kernel code and updating BPF maps take.
FOR_SAMPLING = (
    Capability.DAC_READ_SEARCH,
    Capability.SYS_PTRACE,
    Capability.SYSLOG,
    Capability.BPF,
    Capability.CHECKPOINT_RESTORE,
)


def keep_only(capabilities: Iterable[int]) -> None:
    """Capabilities belong to a thread, so call this before there is a second one.

    Children get none. Those of root may still read files, since tidprof itself may be installed
    in a user's home.
    """
    header = ctypes.create_string_buffer(struct.pack("Ii", _VERSION_3, 0))
    sets = ctypes.create_string_buffer(_SETS.size)
    _check(_libc.capget(header, sets))
    effective_low, permitted_low, _, _, permitted_high, _ = _SETS.unpack(sets.raw)
    permitted = permitted_high << 32 | permitted_low
    wanted = sum(1 << capability for capability in set(capabilities))
    if not permitted >> Capability.BPF & 1:
        wanted |= 1 << Capability.SYS_ADMIN  # which then stands in for it
    if effective_low >> _SETPCAP & 1:
        for capability in range(64):
            if capability != Capability.DAC_READ_SEARCH:
                _prctl(_DROP_FROM_BOUNDING_SET, capability)  # fails past the kernel's last one
    _check(_prctl(_SET_NO_NEW_PRIVILEGES, 1))
    high, low = divmod(permitted & wanted, 1 << 32)
    # The kernel empties the ambient set along with the inheritable one.
    _check(_libc.capset(header, _SETS.pack(low, low, 0, high, high, 0)))


def _prctl(option: int, value: int) -> int:
    result: int = _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    return result


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
