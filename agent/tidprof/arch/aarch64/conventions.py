"""Registers, by their DWARF numbers, and the shapes of frames. BPF's half is arch_aarch64.h."""

import struct
from collections.abc import Callable

from tidprof.arch.aarch64.instructions import decode, is_call
from tidprof.elf.implied_rules import ARM64_SIGNAL_RULE
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Saved

FP, LINK, SP, PC = 29, 30, 31, 32
CALLEE_SAVED = (*range(19, 29), FP)
RETURN = b"\xc0\x03\x5f\xd6"
LONGEST_CALL = 4

# At a function's first instruction.
ENTRY_RULE = FrameRule(Cfa(SP, 0), (), LINK)
# A frame pointer says nothing about where the other registers went.
FRAME_POINTER_RULE = FrameRule(
    Cfa(FP, 16),
    (
        *(RegisterRule(register, Saved.UNDEFINED) for register in CALLEE_SAVED[:-1]),
        RegisterRule(FP, Saved.AT_OFFSET, -16),
        RegisterRule(LINK, Saved.AT_OFFSET, -8),
    ),
    LINK,
)

# struct pt_regs, which has them in DWARF's order.
_PT_REGS = struct.Struct("33Q")
# As in arch_aarch64.h.
_MAX_SAVED_ABOVE_RECORD = 512
_SIGNAL_FRAME_FP = 544


def decode_registers(pt_regs: bytes) -> dict[int, int]:
    return dict(enumerate(_PT_REGS.unpack_from(pt_regs)))


def plt_threshold(cfa: Cfa) -> int | None:
    """No stub's rule depends on the pc."""
    return None


def is_kernel_signal_frame(rule: FrameRule) -> bool:
    return rule == ARM64_SIGNAL_RULE


def is_signal_frame_whole(sp: int, fp: int, read_word: Callable[[int], int]) -> bool:
    """False once sigreturn, which restores one register after another, has got to these two.

    Until then the frame pointer leads to a copy of the saved fp and lr.
    """
    return all(read_word(fp + at) == read_word(sp + _SIGNAL_FRAME_FP + at) for at in (0, 8))


def follows_call(preceding: bytes) -> bool:
    """Whether the bytes before an address are a call, as those before a return address are."""
    return is_call(int.from_bytes(preceding[-LONGEST_CALL:], "little"))


def call_distance(preceding: bytes) -> int | None:
    """If the bytes before an address are a direct call, how far from that address it goes."""
    call = decode(-LONGEST_CALL, int.from_bytes(preceding[-LONGEST_CALL:], "little"))
    return call.target if is_call(call.word) and call.target else None


def stack_pointer_beyond_step(rule: FrameRule, sp: int, fp: int) -> int | None:
    """The true stack pointer of a frame that was reached by a frame pointer, if it can be told.

    A frame's record of fp and lr may lie anywhere in it, so that step gives only a lower bound.
    The caller's rule says how far its own record is from its stack pointer.
    """
    if rule.cfa.register == FP:
        return sp
    slots = {each.register: each.operand for each in rule.registers if each.how is Saved.AT_OFFSET}
    if rule.cfa.register != SP or FP not in slots or slots.get(LINK) != slots[FP] + 8:
        return None
    true = fp - slots[FP] - rule.cfa.offset
    return true if 0 <= true - sp <= _MAX_SAVED_ABOVE_RECORD else None


def callers_sp_past_copy(fp: int, read_word: Callable[[int], int]) -> int:
    """No frame-pointer step is taken to say more than this, whether or not its frame is a copy."""
    return fp + 16


def stack_pointer(pt_regs: bytes) -> int:
    value: int = _PT_REGS.unpack_from(pt_regs)[SP]
    return value
