"""Which bits of a saved return address are the address."""

import os

from tidprof.process import procfs


def _address_bits() -> int:
    """arm64 signs a return address in the rest. The kernel puts a stack at the very top."""
    stat = procfs.read_stat(os.getpid()) if os.uname().machine == "aarch64" else None
    return 64 if stat is None else stat.stack_start.bit_length()


ADDRESS_MASK = (1 << _address_bits()) - 1
