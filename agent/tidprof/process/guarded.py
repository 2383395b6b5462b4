"""Makes calls that can block for as long as a target's mount hangs, in a thread of their own.

Reading a process's memory may fault in a page of a mapped file. It also takes the lock on the
address space, which a thread that is stuck on a mount may hold. A fatal signal ends both waits, so
a thread that is left behind does not keep the agent from exiting.
"""

import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import TypeVar

from tidprof.process import procfs
from tidprof.process.mounts import HungMountError, remote_mounts

# A call that sleeps for this long is stuck. While another is, a mount is known to hang, and many
# processes may be waiting for it.
_PATIENCE_SECONDS, _SHORT_PATIENCE_SECONDS = 0.5, 0.02
_stuck: dict[Hashable, threading.Thread] = {}

Result = TypeVar("Result")


def call(subject: Hashable, function: Callable[[], Result]) -> Result:
    """Raises HungMountError if this call is stuck, or an earlier one about `subject` still is."""
    for each in [each for each, thread in _stuck.items() if not thread.is_alive()]:
        del _stuck[each]
    if subject in _stuck:
        raise HungMountError
    result: Future[Result] = Future()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, name="guarded", daemon=True)
    thread.start()
    patience, last_seen = _SHORT_PATIENCE_SECONDS if _stuck else _PATIENCE_SECONDS, None
    while not wait([result], patience / 2).done:
        earlier, last_seen = last_seen, _progress_of(thread)
        if last_seen is not None and last_seen == earlier:
            _stuck[subject] = thread
            raise HungMountError
    return result.result()


def read_memory_file(pid: int, name: str) -> bytes:
    """Such as "maps" or "environ". Empty if it cannot be read."""
    tid = procfs.living_thread(pid)
    if not remote_mounts(tid):
        return procfs.read_file(tid, name) or b""
    try:
        return call(pid, lambda: procfs.read_file(tid, name)) or b""
    except HungMountError:
        return b""


def _progress_of(thread: threading.Thread) -> list[bytes] | None:
    """How often it has gone to sleep; None if it is not asleep."""
    status = procfs.read_file(os.getpid(), f"task/{thread.native_id}/status") or b""
    if b"\nState:\tR" in status:
        return None
    return [line for line in status.splitlines() if line.startswith(b"voluntary_ctxt")] or None
