"""What HotSpot's frames have in common on all architectures."""

import functools
from typing import NamedTuple

from tidprof.arch import native
from tidprof.arch.symbolic import SymbolicState, Value

# An interpreter frame, from its frame pointer
# (cpu/x86/frame_x86.hpp, cpu/aarch64/frame_aarch64.hpp).
SENDER_SP, LAST_SP, METHOD = -8, -16, -24
# The bytecode pointer is the last slot but one of its fixed part.
BCP_ABOVE_END = 8


class Caller(NamedTuple):
    """A caller's registers, in terms of its callee's."""

    pc: Value
    sp: Value
    fp: Value


def at(register: int, offset: int = 0) -> Value:
    return (register, offset), 0


def linked_below(register: int, top: int, machine: SymbolicState | None = None) -> Caller:
    """For a frame that ends in its caller's fp and pc, so far above where a register points."""
    machine = machine or SymbolicState()
    pc, fp = (machine.load(machine.get(register, top - below)) for below in (8, 16))
    return Caller(pc, machine.get(register, top), fp)


@functools.lru_cache(maxsize=256)
def of_whole_frame(size: int) -> Caller:
    """For a compiled frame of this many bytes, from the stack pointer."""
    return linked_below(native.SP, size)
