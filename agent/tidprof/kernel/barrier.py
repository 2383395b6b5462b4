"""Orders the agent's reads and writes of memory that it shares with the kernel."""

import threading

_lock = threading.Lock()


def memory_barrier() -> None:
    """Python has none, but on arm64 a release followed by an acquire is one."""
    with _lock:
        pass
    with _lock:
        pass
