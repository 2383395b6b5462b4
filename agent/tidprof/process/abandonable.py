"""Children that touch a mount which may hang, and that the agent can leave behind.

Any call on a file there can block for good, even closing it, and a thread that is stuck so would
keep the agent from exiting.
"""

import os
import signal
import time
from collections.abc import Callable, Collection

from tidprof.process.mounts import HungMountError
from tidprof.support.helper_process import fork_helper

# For any progress. Meanwhile the samples wait in the ring.
PATIENCE_SECONDS = 1.5
_RETRY_AFTER_SECONDS = 60
# By device: the child that was given up on, and when.
_abandoned: dict[int, tuple[int, float]] = {}


def start_child(device: int, work: Callable[[], int], descriptors: Collection[int | None]) -> int:
    """`work` may use only these descriptors, and returns the exit status. Raises HungMountError."""
    if _is_still_hung(device):
        raise HungMountError
    return fork_helper(work, descriptors)


def abandon(device: int, child: int) -> HungMountError:
    os.kill(child, signal.SIGKILL)
    _abandoned[device] = child, time.monotonic()
    return HungMountError()


def _is_still_hung(device: int) -> bool:
    if device not in _abandoned:
        return False
    child, since = _abandoned[device]
    if time.monotonic() - since < _RETRY_AFTER_SECONDS or not os.waitpid(child, os.WNOHANG)[0]:
        return True
    del _abandoned[device]
    return False
