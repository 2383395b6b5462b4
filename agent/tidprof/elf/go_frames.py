"""Unwind rules for Go code, from the stack heights in its function table."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidprof.elf.cfi import FunctionRules, RowIndex
from tidprof.elf.file import EM_AARCH64, EM_X86_64, ElfFile
from tidprof.elf.go_table import TOP_FRAME, WRITES_SP, GoFunction, GoTable, Run
from tidprof.elf.implied_rules import trampoline_rows
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Row, Saved

# The caller is on another stack, and only the runtime's own records say where.
CALLER_ELSEWHERE = FrameRule(Cfa(expression=b""), (), 0)

# These move to another stack, or realign this one, but leave the frame pointer alone.
_KEEP_FRAME_POINTER = re.compile(
    rb"time\.now|runtime\.(systemstack|asmcgocall|cgocallback|nanotime1|walltime|vgetrandom1"
    rb"|sigfwd|callCgo\w+)"
)
# A signal handler makes it look as if these had been called, from any instruction at all.
INJECTED = (b"runtime.asyncPreempt", b"runtime.sigpanic0", b"runtime.sigpanic")
# The scheduler starts afresh here, and the goroutine that called it may be running elsewhere.
_SCHEDULER_ROOT = b"runtime.mcall"
# Go's own tracebacks stop here, but it returns to the kernel's signal frame like any handler.
_SIGNAL_HANDLER = b"runtime.sigtramp"
# The functions that keep the frame pointer are a few hundred bytes long.
_MAX_SWITCH_BYTES = 1024


class _Prologue(NamedTuple):
    """The addresses from which the caller's frame pointer is on the stack, and a new one set."""

    saved: int
    linked: int


class _Convention(NamedTuple):
    sp: int
    fp: int
    return_register: int
    # What C expects to be preserved, and Go does not preserve.
    clobbered: tuple[int, ...]
    # From a stack height: the frame's size, and where its return address and frame pointer are.
    layout: Callable[[int], tuple[int, int | None, int]]
    # Takes the first height above 0.
    prologue: Callable[[ElfFile, Run], _Prologue | None]
    # In code at one height, the offset from which the frame pointer is no longer the function's.
    unlinked: Callable[[bytes], int]


# Up to Go 1.20: mov %rbp, N(%rsp); lea N(%rsp), %rbp
_X86_64_STORE = re.compile(rb"(\x48\x89(\x2c\x24|\x6c\x24.|\xac\x24....))\x48\x8d\2", re.DOTALL)
# mov N(%rsp), %rbp, and then the stack pointer's turn
_X86_64_RELOAD = re.compile(rb"\x48\x8b(?:\x2c\x24|\x6c\x24.)(\x48\x83\xc4.)\Z", re.DOTALL)


def _x86_64_prologue(elf: ElfFile, first: Run) -> _Prologue | None:
    code = elf.read_at(first.start - 1, 17)
    if first.value == 8 and code.startswith(b"\x55\x48\x89\xe5"):  # push %rbp; mov %rsp, %rbp
        return _Prologue(first.start, first.start + 3)
    match = _X86_64_STORE.match(code[1:])
    if match is None or int.from_bytes(match[2][2:], "little") != first.value - 8:
        return None
    return _Prologue(first.start + match.end(1), first.start + match.end())


def _x86_64_unlinked(code: bytes) -> int:
    match = _X86_64_RELOAD.search(code)
    return match.start(1) if match else len(code)


def _arm64_unlinked(code: bytes) -> int:
    for at in range(0, len(code) - 3, 4):
        word = int.from_bytes(code[at : at + 4], "little")
        # ldr, ldur or ldp into x29, or a move into it from another register
        if word & 0xFF40_001F in (0xF940_001D, 0xF840_001D, 0xA940_001D, 0xAA00_001D):
            return at + 4
    return len(code)


_CONVENTIONS = {
    EM_X86_64: _Convention(
        7,
        6,
        16,
        (3, 12, 13, 14, 15),
        lambda height: (height + 8, -8, -16),
        _x86_64_prologue,
        _x86_64_unlinked,
    ),
    # The link register is stored as the stack pointer moves, and the frame pointer just below it.
    EM_AARCH64: _Convention(
        31,
        29,
        30,
        tuple(range(19, 29)),
        lambda height: (height, -height or None, -height - 8),
        lambda _, first: _Prologue(first.start + 4, first.start + 8),
        _arm64_unlinked,
    ),
}


class GoFrames(RowIndex):
    """The unwind rules of a file's Go functions."""

    def __init__(self, table: GoTable, on_corrupt: Callable[[], None]) -> None:
        is_known = table.elf.machine in _CONVENTIONS
        super().__init__(table.starts if is_known else (), table.text, on_corrupt)
        self._table = table

    def _decode(self, position: int) -> FunctionRules:
        function = self._table.function(position)
        if function is None:
            return FunctionRules(0, 0, [])
        elf, start, end = self._table.elf, function.start, function.end
        rows = [row for row in self._rows(function) if row.start < row.end]
        # A signal trampoline is a function, whose row begins in the padding of the one before.
        for own in trampoline_rows(elf, start - 1, start):
            rows = [Row(start, end, own.rule)] if own.start == start - 1 else rows
        if rows and rows[-1].end < end:
            rows += [Row(end - 1, end, row.rule) for row in trampoline_rows(elf, end - 1, end)]
        return FunctionRules(start, end, rows)

    def _rows(self, function: GoFunction) -> Iterator[Row]:
        elf, name = self._table.elf, self._table.name(function.name_offset)
        start, end, flags = function[:3]
        if (flags & TOP_FRAME and name != _SIGNAL_HANDLER) or name == _SCHEDULER_ROOT:
            yield Row(start, end, _root_rule(elf.machine))
            return
        heights = self._table.heights(function)
        first = next((height for height in heights if height.value > 0), None)
        prologue = first and _CONVENTIONS[elf.machine].prologue(elf, first)
        if name in INJECTED:
            yield Row(start, end, CALLER_ELSEWHERE)
        elif not flags & WRITES_SP:
            for low, high, size in heights:
                saved = min(max(prologue.saved, low), high) if prologue and size else high
                yield Row(low, saved, _sp_rule(elf.machine, size, has_saved_fp=False))
                yield Row(saved, high, _sp_rule(elf.machine, size, has_saved_fp=True))
        elif prologue and _KEEP_FRAME_POINTER.fullmatch(name):
            for height in heights:
                yield from _switching_rows(elf, height, prologue)
        else:
            yield Row(start, end, CALLER_ELSEWHERE)


def _switching_rows(elf: ElfFile, height: Run, prologue: _Prologue) -> Iterator[Row]:
    """Between its prologue and its epilogue, such a function's stack pointer tells nothing."""
    low, high, size = height
    if size <= 0:
        yield Row(low, high, _sp_rule(elf.machine, size, has_saved_fp=False))
        return
    code = elf.read_at(low, min(high - low, _MAX_SWITCH_BYTES))
    linked = min(max(prologue.linked, low), high)
    unlinked = max(low + _CONVENTIONS[elf.machine].unlinked(code), linked)
    yield Row(low, linked, _sp_rule(elf.machine, size, has_saved_fp=False))
    yield Row(linked, unlinked, _fp_rule(elf.machine, size))
    yield Row(unlinked, high, CALLER_ELSEWHERE)


def _root_rule(machine: int) -> FrameRule:
    convention = _CONVENTIONS[machine]
    undefined = RegisterRule(convention.return_register, Saved.UNDEFINED)
    return FrameRule(Cfa(convention.sp), (undefined,), convention.return_register)


def _fp_rule(machine: int, height: int) -> FrameRule:
    convention = _CONVENTIONS[machine]
    cfa = Cfa(convention.fp, -convention.layout(height)[2])
    return _sp_rule(machine, height, has_saved_fp=True)._replace(cfa=cfa, switches_stack=True)


# A large program has about a thousand sizes of frame.
@functools.lru_cache(maxsize=4096)
def _sp_rule(machine: int, height: int, has_saved_fp: bool) -> FrameRule:
    if height < 0:  # around vfork, the return address is held in a register
        return CALLER_ELSEWHERE
    convention = _CONVENTIONS[machine]
    size, return_offset, fp_offset = convention.layout(height)
    registers = [RegisterRule(number, Saved.UNDEFINED) for number in convention.clobbered]
    if return_offset is not None:
        registers.append(RegisterRule(convention.return_register, Saved.AT_OFFSET, return_offset))
    if has_saved_fp:
        registers.append(RegisterRule(convention.fp, Saved.AT_OFFSET, fp_offset))
    registers.sort(key=lambda rule: rule.register)
    return FrameRule(Cfa(convention.sp, size), tuple(registers), convention.return_register)
