"""Two calls that `os` lacks in a Python built for old systems, as the packages' and conda's are."""

import ctypes
import os

# The numbers from 424 on are the same on every processor.
_PIDFD_OPEN = 434
_CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def memory_file(name: str) -> int:
    """As os.memfd_create."""
    return _checked(_libc.memfd_create(name.encode(), _CLOSE_ON_EXEC))


def process_descriptor(pid: int) -> int:
    """As os.pidfd_open. It becomes readable when the process ends."""
    return _checked(_libc.syscall(_PIDFD_OPEN, pid, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
