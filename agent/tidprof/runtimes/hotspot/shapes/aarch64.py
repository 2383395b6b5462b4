"""The shapes of HotSpot's frames on arm64, also while they are being built and removed."""

import re

from tidprof.arch.aarch64.conventions import FP, LINK, SP
from tidprof.arch.aarch64.machine import exits
from tidprof.arch.exits import Way
from tidprof.arch.inference import ReadCode
from tidprof.arch.symbolic import is_known
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.interpreter import Codelet, Interpreter
from tidprof.runtimes.hotspot.shapes.caller import SENDER_SP, Caller, at, linked_below

# Later ones hand on the caller's stack pointer in another register.
VERSIONS = (17,)
# cpu/aarch64/assembler_aarch64.hpp names the registers.
_SENDER_SP_REGISTER = 13
BCP_REGISTER = 22
METHOD_REGISTER = 12

# A safepoint poll in a loop: ldr wzr, [xN]
# See read_polling_page in cpu/aarch64/macroAssembler_aarch64.cpp.
POLL = re.compile(rb"[\x1f\x3f\x5f\x7f\x9f\xbf\xdf\xff][\x00-\x03]\x40\xb9")
# add x29, sp, #n; other parts of the frame; stp xzr, x13, [sp, #n - 16]
# See cpu/aarch64/templateInterpreterGenerator_aarch64.cpp.
_PROLOGUE = re.compile(rb"\xfd.[\x00-\x03]\x91()(?:....)*?\xff[\x37\xb7].\xa9", re.DOTALL)
# mov sp, x29; ldp x29, x30, [sp], #16; the caller's sp from a register; and then ret
# See remove_activation in cpu/aarch64/interp_masm_aarch64.cpp.
_EPILOGUE = re.compile(
    rb"(?<=\xbf\x03\x00\x91)\xfd\x7b\xc1\xa8(....)(?:....){0,4}?\xc0\x03\x5f\xd6", re.DOTALL
)
_FRAMELESS = Caller((LINK, 0), (SP, 0), (FP, 0))
BY_FRAME_POINTER = linked_below(FP, 16)
OF_INTERPRETED = BY_FRAME_POINTER._replace(sp=at(FP, SENDER_SP))


def fixed_frame(version: int) -> int:
    """How far an interpreter frame reaches below its frame pointer; see frame_aarch64.hpp."""
    return 80


def is_in_called_stub(blob: Blob, position: int, sp: int) -> bool:
    return position >= blob.stubs_position


def is_familiar(interpreter: Interpreter) -> bool:
    """No later version is."""
    return False


def in_prologue(codelet: Codelet, pc: int, frame_size: int, fixed_size: int) -> Caller | None:
    """For an interpreted method whose frame is not yet whole. `frame_size` is fp less sp."""
    match, offset = _PROLOGUE.search(codelet.code), pc - codelet.start
    if match is None or offset >= match.end():
        return None
    caller = BY_FRAME_POINTER if offset >= match.start(1) else _FRAMELESS
    return caller._replace(sp=(_SENDER_SP_REGISTER, 0))


def in_epilogue(codelet: Codelet, pc: int) -> Caller | None:
    """For the interpreter, when it has removed a frame and not yet returned."""
    offset = pc - codelet.start
    for match in _EPILOGUE.finditer(codelet.code):
        word = int.from_bytes(match[1], "little")
        if match.start() <= offset < match.end() and word & 31 == SP:
            caller = linked_below(SP, 16) if offset == match.start() else _FRAMELESS
            return caller._replace(sp=(word >> 5 & 31, 0))
    return None


def by_instructions(blob: Blob, pc: int, sp: int, fp: int, read: ReadCode) -> Caller | None:
    """For code that may have more or less on the stack than its blob's frame size."""
    # An adapter's only call is on a side path, which saves every register.
    is_adapter = b"adapters" in blob.name
    for way, machine in exits(pc, read, blob.span, past_calls=not is_adapter):
        caller = Caller(machine.get(LINK), machine.get(SP), machine.get(FP))
        if way is Way.STAY:
            is_framed = blob.method is not None
            return linked_below(SP, blob.frame_size, machine) if is_framed else None
        if way is Way.INDIRECT_JUMP and is_adapter:
            # It moves the stack pointer, and hands the caller's own to the callee.
            return caller._replace(sp=machine.get(_SENDER_SP_REGISTER))
        if all(map(is_known, caller)):
            return caller
    return None
