"""Lists the goroutines that are on no thread. The layouts are those of runtime/runtime2.go."""

import struct
from collections.abc import Callable
from functools import cache, partial

from tidprof.elf.cursor import DwarfError
from tidprof.elf.file import EM_X86_64
from tidprof.elf.go_frames import INJECTED
from tidprof.elf.go_table import TOP_FRAME, WRITES_SP, GoTable
from tidprof.kernel.abi import MAX_USER_FRAMES
from tidprof.process.memory import Memory
from tidprof.profile.cuts import Cut
from tidprof.profile.model import Frame, Stack
from tidprof.profile.suspended import GOROUTINE, MAX_TASKS, Task
from tidprof.profile.text import printable
from tidprof.runtimes.go import variables
from tidprof.support.steady_read import read_steadily

# Of runtime.g: stack.hi, sched.sp and sched.pc.
_SAVED = struct.Struct("<8xQ40xQQ")
# And further on: stktopsp, atomicstatus, goid and waitreason.
_STATE = struct.Struct("<Q8xI4xQ16xB")
# Go 1.23 put a field before those, and 1.25 took another out.
_STATE_OFFSETS = (128, 136)
# stktopsp is this near the end of the stack.
_MAX_ROOT_FRAME = 128
_RUNNABLE, _WAITING, _PREEMPTED, _LEAKED, _BEING_SCANNED = 1, 4, 9, 10, 0x1000
_MAX_STACK_BYTES = 1 << 20


class UnknownGoError(Exception):
    """The program's goroutines cannot be found."""


class Goroutines:
    """Reads the goroutines of one process, which goes on running meanwhile.

    `name` gives the frame for an address in the process.
    """

    def __init__(
        self, pid: int, table: GoTable, bias: int, memory: Memory, name: Callable[[int], Frame]
    ) -> None:
        self._pid, self._table, self._bias, self._memory = pid, table, bias, memory
        self._name = name
        self._step_at, self._reason = cache(self._find_step), cache(self._read_reason)
        self._reasons = variables.find_wait_reasons(table, bias, memory)

    def suspended(self) -> list[Task]:
        """As in Go's own dumps, without the runtime's helpers. Raises UnknownGoError."""
        memory = self._memory
        try:
            header = variables.find_all_goroutines(self._table, self._bias, memory)
        except DwarfError:
            raise UnknownGoError from None
        data = memory.read(memory.word(header), 8 * min(memory.word(header + 8), MAX_TASKS))
        addresses = memoryview(data)[: len(data) & ~7].cast("Q")
        if not addresses:
            raise UnknownGoError
        read = partial(self._read, self._find_state_offset(addresses[0]))
        tasks = filter(None, (read_steadily(partial(read, each), DwarfError) for each in addresses))
        return [task for task in tasks if not all(map(_is_of_runtime, task.stack.frames))]

    def _find_state_offset(self, main: int) -> int:
        stack_end = self._memory.word(main + 8)
        for offset in _STATE_OFFSETS:
            if 0 < stack_end - self._memory.word(main + offset) <= _MAX_ROOT_FRAME:
                return offset
        raise UnknownGoError

    def _read(self, state_offset: int, goroutine: int) -> Task | None:
        data = self._memory.read(goroutine, state_offset + _STATE.size)
        if len(data) < state_offset + _STATE.size:
            return None
        stack_end, sp, pc = _SAVED.unpack_from(data)
        _, status, number, reason = _STATE.unpack_from(data, state_offset)
        status &= ~_BEING_SCANNED
        if status not in (_RUNNABLE, _WAITING, _PREEMPTED, _LEAKED) or not sp < stack_end:
            return None
        awaits = self._reason(reason) if status in (_WAITING, _LEAKED) else "its turn"
        stack = self._walk(pc, self._memory.read(sp, min(stack_end - sp, _MAX_STACK_BYTES)))
        return Task(self._pid, GOROUTINE, f"goroutine {number}", awaits, stack)

    def _read_reason(self, index: int) -> str:
        text = (
            variables.read_string(self._memory, self._reasons + 16 * index)
            if self._reasons
            else b""
        )
        return printable(text) or "something unknown"

    def _walk(self, pc: int, stack: bytes) -> Stack:
        is_x86 = self._table.elf.machine == EM_X86_64
        function = self._table.function_at(pc - self._bias)
        # One that has yet to run is at its first instruction, and no call comes before that.
        is_new = is_exact = function is not None and function.start == pc - self._bias
        frames, sp, cut = list[Frame](), 0, Cut.TOO_DEEP.value
        while len(frames) < MAX_USER_FRAMES:
            address = pc if is_exact else pc - 1
            if (step := self._step_at(address - self._bias)) is None:
                cut = Cut.UNKNOWN_CODE
                break
            frames.append(self._name(address))
            flags, height, is_exact = step
            if flags & TOP_FRAME or (is_new and not is_x86):
                cut = ""
                break
            # On arm64 the caller of an injected call may have its own return address in a register.
            if flags & WRITES_SP or (is_exact and not is_x86):
                cut = Cut.STACK_SWITCH
                break
            slot, sp = (sp + height, sp + height + 8) if is_x86 else (sp, sp + height)
            pc = int.from_bytes(stack[slot : slot + 8], "little")
        return Stack(tuple(reversed(frames)), cut)

    def _find_step(self, address: int) -> tuple[int, int, bool] | None:
        """The function's flags, its frame's size there, and whether a signal injected it."""
        if (function := self._table.function_at(address)) is None:
            return None
        heights = (run.value for run in self._table.heights(function) if address < run.end)
        return function.flags, next(heights, 0), self._table.name(function.name_offset) in INJECTED


def _is_of_runtime(frame: Frame) -> bool:
    return frame.function.startswith(("runtime.", "unique.runtime_"))
