"""Registers, by their DWARF numbers, and the shapes of frames. BPF's half is arch_x86_64.h."""

import re
import struct
from collections.abc import Callable

from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Saved

FP, SP, PC = 6, 7, 16
CALLEE_SAVED = (3, FP, 12, 13, 14, 15)
LINK: int | None = None  # a call leaves its return address on the stack
RETURN = b"\xc3"
LONGEST_CALL = 7  # bytes, prefixes aside

_RETURN_ADDRESS = RegisterRule(PC, Saved.AT_OFFSET, -8)
# At a function's first instruction.
ENTRY_RULE = FrameRule(Cfa(SP, 8), (_RETURN_ADDRESS,), PC)
# A frame pointer says nothing about where the other registers went.
FRAME_POINTER_RULE = FrameRule(
    Cfa(FP, 16),
    (
        *(
            RegisterRule(FP, Saved.AT_OFFSET, -16)
            if register == FP
            else RegisterRule(register, Saved.UNDEFINED)
            for register in CALLEE_SAVED
        ),
        _RETURN_ADDRESS,
    ),
    PC,
)

# struct pt_regs, without orig_ax, cs and flags.
_PT_REGS = struct.Struct("15Q8xQ16xQ")
_PT_REGS_ORDER = (15, 14, 13, 12, FP, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, PC, SP)
# rsp + 8 + (((rip & 15) >= N) << 3)
_PLT_EXPRESSION = re.compile(rb"\x77\x08\x80\x00\x3f\x1a([\x30-\x3f])\x2a\x33\x24\x22")
_DW_OP_LIT0 = 0x30
# *(rsp + 160): the stack pointer in the ucontext_t that the kernel pushed.
_SIGNAL_EXPRESSION = b"\x77\xa0\x01\x06"
_SIGNAL_FRAME_CS, _USER_CODE_SEGMENT = 184, 0x33
# call rel32, or opcode FF /2 with each length of operand.
_CALL = re.compile(
    rb"(?:\xe8.{4}|\xff(?:[\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57].|\x54.."
    rb"|[\x15\x90-\x93\x95-\x97].{4}|[\x14\x94].{5}))\Z",
    re.DOTALL,
)


def decode_registers(pt_regs: bytes) -> dict[int, int]:
    return dict(zip(_PT_REGS_ORDER, _PT_REGS.unpack_from(pt_regs), strict=True))


def plt_threshold(cfa: Cfa) -> int | None:
    """For the rule of a lazy-binding stub, the byte in it from which one more word is pushed."""
    match = _PLT_EXPRESSION.fullmatch(cfa.expression or b"")
    return match[1][0] - _DW_OP_LIT0 if match else None


def is_kernel_signal_frame(rule: FrameRule) -> bool:
    return rule.is_signal_frame and rule.cfa.expression == _SIGNAL_EXPRESSION


def is_signal_frame_whole(sp: int, fp: int, read_word: Callable[[int], int]) -> bool:
    """False once sigreturn, which restores one register after another, has got to sp."""
    return read_word(sp + _SIGNAL_FRAME_CS) & 0xFFFF == _USER_CODE_SEGMENT


def follows_call(preceding: bytes) -> bool:
    """Whether the bytes before an address could be a call, as those before a return address are."""
    return _CALL.search(preceding) is not None


def call_distance(preceding: bytes) -> int | None:
    """If the bytes before an address are a direct call, how far from that address it goes."""
    is_direct = preceding[-5:-4] == b"\xe8"
    return int.from_bytes(preceding[-4:], "little", signed=True) if is_direct else None


def stack_pointer_beyond_step(rule: FrameRule, sp: int, fp: int) -> int | None:
    """The saved frame pointer is always at the top of a frame, so such a step is exact."""
    return sp


def callers_sp_past_copy(fp: int, read_word: Callable[[int], int]) -> int:
    """The caller's stack pointer, for a frame that may be a copy.

    SpiderMonkey's entry to WebAssembly saves six registers and aligns the stack. Only then does it
    build a frame, with a copy of its return address, and push the stack pointer that it had before
    (GenerateInterpEntry in js/src/wasm/WasmStubs.cpp).
    """
    before = read_word(fp - 8)
    original = before + 8 * len(CALLEE_SAVED)
    is_copy = before - fp in (16, 24) and read_word(original) == read_word(fp + 8)
    return original + 8 if is_copy else fp + 16


def stack_pointer(pt_regs: bytes) -> int:
    value: int = _PT_REGS.unpack_from(pt_regs)[-1]
    return value
