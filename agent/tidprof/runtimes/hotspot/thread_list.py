"""Lists a JVM's JavaThreads, while it may be changing that list."""

from collections.abc import Callable, Sequence
from functools import partial

from tidprof.process.memory import Memory
from tidprof.runtimes.hotspot.structs import VmStructs, number, read_number
from tidprof.runtimes.reader import UnreadableNameError

_MAX_THREADS = 1 << 18
# Each takes a read of its own.
_MAX_LINKED_THREADS = 1 << 15
_ARRAY = "ThreadsSMRSupport::_java_thread_list"


def thread_list(vm: VmStructs) -> Callable[[], Sequence[int]]:
    """From the oldest. Raises UnpublishedError. What it returns may raise UnreadableNameError."""
    if _ARRAY in vm:
        fields = vm("ThreadsList::_length"), vm("ThreadsList::_threads")
        return partial(_from_array, vm.memory, vm(_ARRAY), *fields)
    return partial(_from_links, vm.memory, vm("Threads::_thread_list"), vm("JavaThread::_next"))


def _from_array(memory: Memory, root: int, length: int, items: int) -> Sequence[int]:
    """The JVM replaces the whole list whenever a thread starts or ends."""
    threads = read_number(memory, root)
    header = memory.read(threads, max(length, items) + 8)
    size = 8 * min(number(header, length, 4), _MAX_THREADS)
    data = memory.read(number(header, items), size)
    if not size or len(data) < size or read_number(memory, root) != threads:
        raise UnreadableNameError
    return memoryview(data).cast("Q")


def _from_links(memory: Memory, root: int, link: int) -> Sequence[int]:
    """For JDK 8 and 11. A thread that ends meanwhile may lead astray, so each is checked later."""
    threads: dict[int, None] = {}
    thread = read_number(memory, root)
    while thread and thread not in threads and len(threads) < _MAX_LINKED_THREADS:
        threads[thread] = None
        thread = read_number(memory, thread + link)
    if not threads or thread in threads:
        raise UnreadableNameError
    return list(reversed(threads))
