"""The names of node's workers, from the node::worker::Worker that each one's thread was given.

node publishes no layouts of its own. So the object is known by its class, and its name by the two
members that come before it in src/node_worker.h: the worker's number, and a place on its stack.
"""

from tidprof.process.memory import find_thread_block
from tidprof.runtimes.reader import MAX_THREAD_NAME, Host, ThreadId, UnreadableNameError
from tidprof.support.bounded_cache import BoundedCache

# What node itself calls them, from version 24 on.
_MAIN_THREAD, _UNNAMED_WORKER = b"MainThread", b"WorkerThread"
# An object points just past the two words that begin its class's table of virtual functions.
# The class is in node's src/node_worker.h.
_WORKER_TABLE, _TABLE_HEADER = b"_ZTVN4node6worker6WorkerE", 16
# The thread's argument lies this near the place in glibc's struct pthread that the kernel knows.
_THREAD_BLOCK_BYTES = 1536
_WORKER_BYTES = 1024
_MAX_STACK_BYTES = 1 << 30
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 16, 1 << 48
_MAX_REMEMBERED = 4096


class ThreadNames:
    """Reads the name of a worker's thread from node's own object for it."""

    def __init__(self, host: Host) -> None:
        self._memory = host.memory
        table = host.module.address_of(_WORKER_TABLE)
        self._worker_table = table and (host.bias + table + _TABLE_HEADER).to_bytes(8, "little")
        # A worker keeps its name. By the thread's id and block, since ids are used again.
        self._names = BoundedCache[tuple[int, int], bytes](_MAX_REMEMBERED)

    def find(self, thread: ThreadId) -> bytes | None:
        if not self._worker_table:
            return None
        if thread.is_main:
            return thread.kernel_name if _MAIN_THREAD in thread.kernel_name else _MAIN_THREAD
        if not (block := find_thread_block(thread.tid)):
            return None
        if (name := self._names.find((thread.tid, block))) is None:
            name = self._names.put((thread.tid, block), self._worker_name(block) or b"")
        return name or None

    def _worker_name(self, block: int) -> bytes | None:
        words = self._words(block, _THREAD_BLOCK_BYTES)
        if not words:
            raise UnreadableNameError
        for address in words:
            is_pointer = _LOWEST_ADDRESS < address < _HIGHEST_ADDRESS and not address % 8
            if is_pointer and self._memory.read(address, 8) == self._worker_table:
                return self._name_in(address, block) or _UNNAMED_WORKER
        return None

    def _name_in(self, worker: int, block: int) -> bytes:
        words = self._words(worker, _WORKER_BYTES)
        for number, stack, text, length in zip(*(words[i:] for i in range(4)), strict=False):
            if 0 < number < 1 << 32 and 0 < block - stack < _MAX_STACK_BYTES and length < 1 << 24:
                # A std::string of libstdc++ starts with its characters' address and count.
                name = self._memory.read(text, min(length + 1, MAX_THREAD_NAME))
                if name.find(b"\0") == (length if length < MAX_THREAD_NAME else -1) and name:
                    return name[:length]
        raise UnreadableNameError  # it has yet to note where its stack is

    def _words(self, address: int, size: int) -> list[int]:
        data = self._memory.read(address, size)
        return memoryview(data[: len(data) // 8 * 8]).cast("Q").tolist()
