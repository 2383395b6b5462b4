"""Rules for code that comes with none, but whose form is fixed.

That is the trampoline which a signal handler returns to, in musl, in Go and in arm64's vDSO,
arm64's PLT, and the root of a fibre that Boost.Context has made, as PHP's are.
"""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from tidprof.elf.file import EM_AARCH64, EM_X86_64, ElfFile
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Row, Saved

_DW_OP_BREG0, _DW_OP_DEREF = 0x70, 0x06
_row_start = itemgetter(0)


def _signal_rule(context: Sequence[int], offset: int, sp: int, pc: int) -> FrameRule:
    """The kernel saves the registers in the order of `context`, from `offset` above sp."""

    def slot(register: int) -> bytes:
        at = offset + 8 * context.index(register)
        return bytes([_DW_OP_BREG0 + sp, at & 0x7F | 0x80, at >> 7])

    saved = (RegisterRule(each, Saved.AT_EXPRESSION, 0, slot(each)) for each in sorted(context))
    return FrameRule(Cfa(expression=slot(sp) + bytes([_DW_OP_DEREF])), tuple(saved), pc, True)


class _Trampoline(NamedTuple):
    code: bytes
    rule: FrameRule


ARM64_SIGNAL_RULE = _signal_rule(range(33), 312, 31, 32)
_TRAMPOLINES = {
    # mov $15, %rax; syscall
    EM_X86_64: _Trampoline(
        b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
        _signal_rule((8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16), 40, 7, 16),
    ),
    # mov x8, #139; svc #0
    EM_AARCH64: _Trampoline(b"\x68\x11\x80\xd2\x01\x00\x00\xd4", ARM64_SIGNAL_RULE),
}
# stp x16, x30, [sp, #-16]!, in the 32 bytes that lead to the dynamic loader
_ARM64_PLT_PUSH, _ARM64_PLT_HEADER_SIZE = b"\xf0\x7b\xbf\xa9", 32
_ARM64_STUB = FrameRule(Cfa(31, 0), (), 30)
_ARM64_PUSHED = FrameRule(Cfa(31, 16), (), 30)
# The end of make_fcontext, and then the code at its label `finish`, which calls _exit(0).
_FIBRE_ENDS = {
    # push %rbp; jmp *%rbx; then perhaps endbr64; xor %rdi, %rdi; call
    EM_X86_64: (
        re.compile(rb"\x55\xff\xe3((?:\xf3\x0f\x1e\xfa)?\x48\x31\xff\xe8)"),
        FrameRule(Cfa(7, 8), (RegisterRule(16, Saved.UNDEFINED),), 16),
    ),
    # str x1, [x0, #0x98]; ret; then mov x0, #0
    EM_AARCH64: (
        re.compile(rb"\x01\x4c\x00\xf9\xc0\x03\x5f\xd6(\x00\x00\x80\xd2)"),
        FrameRule(Cfa(31, 0), (RegisterRule(30, Saved.UNDEFINED),), 30),
    ),
}
_FIBRE_END_BYTES = 12


def trampoline_rows(elf: ElfFile, start: int, end: int) -> Iterator[Row]:
    """Each starts a byte early, since a return address is looked up less one."""
    if elf.machine not in _TRAMPOLINES:
        return
    code, rule = _TRAMPOLINES[elf.machine]
    first = start - len(code) + 1
    nearby, at = elf.read_at(first, end - first + len(code)), -1
    while (at := nearby.find(code, at + 1)) >= 0:
        yield Row(first + at - 1, first + at + len(code), rule)


def implied_rows(elf: ElfFile, start: int, end: int) -> list[Row]:
    """Those that overlap the range, in order."""
    rows: list[Row] = []
    found = *_arm64_plt_rows(elf), *trampoline_rows(elf, start, end), *_fibre_rows(elf, start, end)
    for row in sorted(found, key=_row_start):
        if max(start, row.start) < min(end, row.end) and (not rows or rows[-1].end <= row.start):
            rows.append(row)
    return rows


def _fibre_rows(elf: ElfFile, start: int, end: int) -> Iterator[Row]:
    """The byte before the code that a fibre's function would return to."""
    if elf.machine in _FIBRE_ENDS:
        pattern, rule = _FIBRE_ENDS[elf.machine]
        first = start - _FIBRE_END_BYTES
        for found in pattern.finditer(elf.read_at(first, end - first + _FIBRE_END_BYTES)):
            yield Row(first + found.start(1) - 1, first + found.start(1), rule)


def _arm64_plt_rows(elf: ElfFile) -> Iterator[Row]:
    for name in (".plt", ".iplt") if elf.machine == EM_AARCH64 else ():
        if (section := elf.section(name)) is None:
            continue
        start = section.address
        if (at := elf.read_at(start, 8).find(_ARM64_PLT_PUSH)) >= 0:
            yield Row(start, start + at + 4, _ARM64_STUB)
            yield Row(start + at + 4, start + _ARM64_PLT_HEADER_SIZE, _ARM64_PUSHED)
            start += _ARM64_PLT_HEADER_SIZE
        yield Row(start, section.address + section.size, _ARM64_STUB)
