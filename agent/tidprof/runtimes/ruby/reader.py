"""Puts one process's Ruby frames among its native ones."""

from enum import Enum, auto
from itertools import compress, count

from tidprof.profile.frame_pool import Memo
from tidprof.runtimes.reader import Host, ThreadId
from tidprof.runtimes.ruby import releases
from tidprof.runtimes.ruby.functions import UNKNOWN_FRAME, RubyFunctions
from tidprof.runtimes.ruby.machine import VirtualMachine
from tidprof.runtimes.ruby.objects import Objects
from tidprof.runtimes.scripts.cold_code import parts_of_function
from tidprof.runtimes.scripts.counting_reader import CountingReader
from tidprof.runtimes.scripts.notes import Position
from tidprof.support.weak_method import weakly

# gen_entry_prologue in yjit/src/codegen.rs, on x86-64: it saves r13, r12 and rbx, and takes the
# execution context and the frame. One of these is in the first page of YJIT's memory.
_YJIT_ENTRY, _FIRST_PAGE = bytes.fromhex("4155 4154 53 4989fc 4989f5"), 4096
# BPF is told of this much beyond the code so far, since that is reserved and soon in use.
_ROOM_TO_GROW = 1 << 20
# In bytes. The interpreter's loop has over 20,000, and its cold part under 1,000.
_SMALLEST_LOOP = 8192
# A call of the interpreter has up to this many frames: vm_exec, vm_exec_loop, jit_exec.
_ENTRY_DEPTH = 2
_MAX_ROLES = 1 << 16


class _Role(Enum):
    # vm_exec, in vm.c, which is called once for each run of frames.
    ENTRY = auto()
    # vm_exec_core or YJIT's code, which the entry calls. The first may also call the second.
    RUNNER = auto()


class RubyReader(CountingReader):
    """Names a Ruby process's frames and threads.

    A stripped Ruby has no symbol for its loop. That is found by the handlers that its instructions
    point at, and the function that enters it by being its caller.
    """

    source, unknown_frame, jit_tier = "ruby", UNKNOWN_FRAME, "yjit"

    def __init__(self, host: Host) -> None:
        version, release = releases.identify(host.module)
        objects = Objects(host, release)
        self._machine = VirtualMachine(host, release, objects)
        self._methods = RubyFunctions(host, release, objects, self._machine)
        super().__init__(host, releases.layout_for(release, host.module, host.bias), self._methods)
        self.description = f"Ruby {version}"
        self._loop: list[range] = []
        self._entries: list[range] = []
        self._roles = Memo[int, _Role | None](weakly(self._role_of))

    def thread_name(self, thread: ThreadId) -> bytes | None:
        return self._machine.thread_name(thread)

    def _handler_of(self, position: Position) -> int:
        function = self._methods.find(position)
        return 0 if function is None else function.handler

    def _find_jit_code(self) -> range:
        """The kernel reports it in pieces, as it grows."""
        self._roles.clear()
        start = end = self._jit_code.start
        for mapping in self._host.surroundings.mappings().mappings:
            if not start and mapping.is_anonymous:
                is_yjits = _YJIT_ENTRY in self._host.memory.read(mapping.start, _FIRST_PAGE)
                start = end = mapping.start if is_yjits else 0
            if start and start <= mapping.start < end + _ROOM_TO_GROW:
                if not mapping.is_anonymous:
                    return range(start, mapping.start)
                end = mapping.end
        return range(start, end + _ROOM_TO_GROW) if start else range(0)

    def _loops(self, addresses: list[int]) -> list[int]:
        if not self._loop:
            self._find_loop()
        if len(self._roles) > _MAX_ROLES:
            self._roles.clear()
        roles = list(map(self._roles.__getitem__, addresses))
        loops, innermost = list[int](), None
        for index in compress(count(), roles):
            if roles[index] is _Role.RUNNER:
                innermost = index if innermost is None else innermost
                if self._learns_entry(addresses[index : index + 2], roles[index + 1 : index + 2]):
                    return self._loops(addresses)
            elif roles[index + 1 : index + 2] != [_Role.ENTRY]:
                loops.append(index if innermost is None else innermost)
                innermost = None
        return loops if innermost is None else [*loops, innermost]

    def _learns_entry(self, pair: list[int], callers_role: list[_Role | None]) -> bool:
        """Whatever calls the interpreter's loop is an entry."""
        if callers_role != [None] or pair[0] in self._jit_code or not self._is_in_runtime(pair[1]):
            return False
        entry = self._host.surroundings.function_around(pair[1])
        if entry:
            self._entries.append(entry)
            self._roles.clear()
        return bool(entry)

    def _find_loop(self) -> None:
        bias = self._host.bias
        for handler in filter(self._is_in_runtime, self._methods.handlers_seen):
            parts = parts_of_function(self._host.module, handler - bias)
            if parts and len(parts[0]) >= _SMALLEST_LOOP:
                self._loop = [range(part.start + bias, part.stop + bias) for part in parts]
                self._roles.clear()
                return

    def _role_of(self, address: int) -> _Role | None:
        if any(address in code for code in (self._jit_code, *self._loop)):
            return _Role.RUNNER
        return _Role.ENTRY if any(address in code for code in self._entries) else None
