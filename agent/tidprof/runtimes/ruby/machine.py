"""Reads what hangs on Ruby's one rb_vm_t: its threads' names, and in 3.2 its shapes."""

import struct
from itertools import pairwise

from tidprof.runtimes.reader import MAX_THREAD_NAME, Host, ThreadId, UnreadableNameError
from tidprof.runtimes.ruby.objects import Objects
from tidprof.runtimes.ruby.releases import CONTEXT_THREAD, Release
from tidprof.runtimes.thread_index import ThreadIndex
from tidprof.support.weak_method import weakly

# vm_core.h. A thread starts with its links in the ring of its Ractor's threads.
_MACHINE_MAIN_THREAD, _THREAD_MACHINE = 40, 32
_MACHINE_BYTES = 4096
# A larger mutex and later patch releases push the name on. No other member near it is a string.
_NAME_SHIFTS = (0, 8, 16)
_MAX_THREADS = 1 << 16
# shape.h of 3.2: edge_name, next_iv_index, type and parent_id.
_SHAPE, _SHAPE_OF_VARIABLE, _NO_SHAPE = struct.Struct("<8xQI4xB3xI"), 1, 0xFFFFFFFF
_MAX_SHAPE_DEPTH = 256


class VirtualMachine:
    """Answers for the main Ractor, which is all that most programs have."""

    def __init__(self, host: Host, release: Release, objects: Objects) -> None:
        self._memory, self._release, self._objects = host.memory, release, objects
        self._variable = self._shapes = 0
        self._threads = ThreadIndex(weakly(self._list_threads), weakly(self._tid_of))

    def thread_name(self, thread: ThreadId) -> bytes | None:
        # After a fork, the main thread still has its parent's id.
        found = self._main_thread() if thread.is_main else self._threads.find(thread.own_tid)
        if not found:
            return None
        name = self._name_of(found)
        # A rename in the middle of that leaves the string to the collector.
        if name != thread.last_name and name != self._name_of(found):
            raise UnreadableNameError
        return name

    def id_of_variable(self, shape: int, index: int) -> int:
        """In 3.2: that of an instance variable, by its index in the objects of a shape. Or 0."""
        self._shapes = self._shapes or self._find_shapes()
        for _ in range(_MAX_SHAPE_DEPTH):
            name, next_index, kind, shape = self._shape_at(self._shapes + _SHAPE.size * shape)
            if kind == _SHAPE_OF_VARIABLE and next_index == index + 1:
                return name
            if next_index <= index:
                break
        return 0

    def _name_of(self, thread: int) -> bytes | None:
        slots = (thread + self._release.thread_name + shift for shift in _NAME_SHIFTS)
        name = next(filter(None, map(self._objects.string, map(self._memory.word, slots))), None)
        return name and name.decode(errors="backslashreplace")[:MAX_THREAD_NAME].encode()

    def _machine(self) -> int:
        find = self._objects.variable
        self._variable = self._variable or find(b"ruby_current_vm_ptr", self._is_machine)
        return self._memory.word(self._variable)

    def _is_machine(self, _address: int, words: "memoryview[int]") -> bool:
        word, machine = self._memory.word, words[0]
        is_pointer = machine > 1 << 22 and not machine & 15
        return (
            is_pointer and word(word(machine + _MACHINE_MAIN_THREAD) + _THREAD_MACHINE) == machine
        )

    def _main_thread(self) -> int:
        return self._memory.word(self._machine() + _MACHINE_MAIN_THREAD)

    def _list_threads(self) -> list[int]:
        """The ring also passes through the Ractor, which `_tid_of` tells from a thread."""
        threads = {self._main_thread(): None}
        for _ in range(_MAX_THREADS):
            following = self._memory.word(next(reversed(threads)))
            if following in threads or not following:
                break
            threads[following] = None
        return [thread for thread in threads if self._is_thread(thread)]

    def _is_thread(self, thread: int) -> bool:
        context = self._memory.word(thread + self._release.thread_context)
        return bool(thread) and self._memory.word(context + CONTEXT_THREAD) == thread

    def _tid_of(self, thread: int) -> int:
        if not self._is_thread(thread):
            return 0  # it has ended, and its native thread may be running another
        native = self._release.thread_native
        holder = self._memory.word(thread + native) if native else thread
        return self._memory.word(holder + self._release.native_tid) & 0xFFFFFFFF

    def _find_shapes(self) -> int:
        """The list of shapes and the root, which is the first of those, are side by side."""
        data = self._memory.read(self._machine(), _MACHINE_BYTES)
        words = memoryview(data)[: len(data) & -8].cast("Q")
        pairs = (one for one, other in pairwise(words) if one == other)
        return next((each for each in pairs if self._shape_at(each)[3] == _NO_SHAPE), 0)

    def _shape_at(self, address: int) -> tuple[int, ...]:
        return _SHAPE.unpack(self._memory.read(address, _SHAPE.size).ljust(_SHAPE.size, b"\0"))
