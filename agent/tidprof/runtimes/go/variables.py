"""Finds two of the Go runtime's variables in a running program, which may be stripped."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from tidprof.arch.aarch64.instructions import signed_field
from tidprof.elf.file import EM_X86_64
from tidprof.elf.go_table import GoFunction, GoTable
from tidprof.process.memory import Memory

# In runtime.g, whose start has been the same since Go 1.4: sched.g, which points back at it.
_OWN_ADDRESS = 72
# The runtime comes first in a program, and has under half as many functions.
_FUNCTIONS_SEARCHED = 6000
# mov reg, [rip + n]
_X86_LOAD = re.compile(rb"(?s)[\x48\x4c]\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)")
# adrp, and then add or ldr with the rest of the address.
_ADRP, _ADRP_MASK = 0x9000_0000, 0x9F00_0000
_ADD, _LDR, _OPCODE_MASK = 0x9100_0000, 0xF940_0000, 0xFFC0_0000
# waitReasonStrings, in runtime/runtime2.go, begins with an empty string and this one.
_FIRST_REASON = b"GC assist marking"
_REASONS_START = re.compile(rb"(?s)\0{16}(.{8})" + re.escape(struct.pack("<Q", len(_FIRST_REASON))))
_MAX_DATA_BYTES, _MAX_REASON_BYTES = 64 << 20, 64


def find_all_goroutines(table: GoTable, bias: int, memory: Memory) -> int:
    """The address of the slice `allgs`, or 0. `allgadd` loads it, and few other variables."""
    functions = map(table.function, range(min(len(table.starts), _FUNCTIONS_SEARCHED)))
    named = (f for f in functions if f and table.name(f.name_offset) == b"runtime.allgadd")
    for address in _loaded_by(table, adder) if (adder := next(named, None)) else ():
        items, length, capacity = (memory.word(bias + address + 8 * index) for index in range(3))
        first = memory.word(items)
        if first and 0 < length <= capacity and memory.word(first + _OWN_ADDRESS) == first:
            return bias + address
    return 0


def find_wait_reasons(table: GoTable, bias: int, memory: Memory) -> int:
    """The address of the array of their names, or 0."""
    if (section := table.elf.section(".data")) is None:
        return 0
    data = memory.read(bias + section.address, min(section.size, _MAX_DATA_BYTES))
    for found in _REASONS_START.finditer(data):
        if read_string(memory, address := bias + section.address + found.start(1)) == _FIRST_REASON:
            return address - 16
    return 0


def read_string(memory: Memory, header: int) -> bytes:
    return memory.read(memory.word(header), min(memory.word(header + 8), _MAX_REASON_BYTES))


def _loaded_by(table: GoTable, function: GoFunction) -> Iterator[int]:
    start = function.start
    code = table.elf.read_at(start, function.end - start)
    if table.elf.machine == EM_X86_64:
        for load in _X86_LOAD.finditer(code):
            yield start + load.end() + int.from_bytes(load[1], "little", signed=True)
        return
    words = memoryview(code)[: len(code) & ~3].cast("I")
    for index, (word, following) in enumerate(pairwise(words)):
        if word & _ADRP_MASK == _ADRP and following & _OPCODE_MASK in (_ADD, _LDR):
            pages = signed_field(word, 5, 19) << 2 | word >> 29 & 3
            scale = 8 if following & _OPCODE_MASK == _LDR else 1
            yield ((start + 4 * index >> 12) + pages << 12) + scale * (following >> 10 & 0xFFF)
