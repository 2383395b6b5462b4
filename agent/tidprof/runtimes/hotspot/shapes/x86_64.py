"""The shapes of HotSpot's frames on x86-64, also while they are being built and removed."""

import re

from tidprof.arch.exits import Way
from tidprof.arch.inference import ReadCode
from tidprof.arch.x86_64.conventions import FP, SP
from tidprof.arch.x86_64.exits import exits
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.interpreter import Codelet, Interpreter
from tidprof.runtimes.hotspot.shapes.caller import SENDER_SP, Caller, at, linked_below

# A safepoint poll in a loop: test %eax, (register), or in JDK 8 one that goes by rip
# See safePoint_poll_tls in cpu/x86/x86_64.ad.
POLL = re.compile(rb"\x41?\x85(?:[\x00-\x03\x06\x07]|\x04\x24|\x45\x00|\x05)")
VERSIONS = (8, 11, 17, 21, 25)
_RAX, _RDX, _RBX, _R13 = 0, 1, 3, 13
# cpu/x86/templateTable_x86.cpp
BCP_REGISTER = _R13
METHOD_REGISTER = _RBX

# pop rax; lea r14, [rsp + rcx * 8 - 8]; the locals; push rax; push rbp; mov rbp, rsp
# See cpu/x86/templateInterpreterGenerator_x86.cpp.
_PROLOGUE = re.compile(
    rb"\x58\x4c\x8d\x74\xcc\xf8.*?\x50\x55()\x48(?:\x8b\xec|\x89\xe5)", re.DOTALL
)
# leave; from JDK 25, mov byte [r15 + n], 0; pop r13; mov rsp, rbx; and then jmp r13
# See remove_activation in cpu/x86/interp_masm_x86.cpp.
_EPILOGUE = re.compile(
    rb"(?<=\xc9)(?:\x41\xc6\x87.{4}\x00)?\x41\x5d()\x48(?:\x8b\xe3|\x89\xdc).{0,64}?\x41\xff\xe5",
    re.DOTALL,
)

BY_FRAME_POINTER = linked_below(FP, 16)
OF_INTERPRETED = BY_FRAME_POINTER._replace(sp=at(FP, SENDER_SP))


def fixed_frame(version: int) -> int:
    """How far an interpreter frame reaches below its frame pointer; see cpu/x86/frame_x86.hpp.

    JDK 8 has no slot for the class's mirror.
    """
    return 64 if version <= 8 else 72


def is_in_called_stub(blob: Blob, position: int, sp: int) -> bool:
    return position >= blob.stubs_position and bool(sp % 16)


def is_familiar(interpreter: Interpreter) -> bool:
    """Whether it builds and removes its frames as the known versions do."""
    codes = [codelet.code for codelet in interpreter.codelets]
    return any(map(_PROLOGUE.search, codes)) and any(map(_EPILOGUE.search, codes))


def in_prologue(codelet: Codelet, pc: int, frame_size: int, fixed_size: int) -> Caller | None:
    """For an interpreted method whose frame is not yet whole. `frame_size` is fp less sp."""
    match, offset = _PROLOGUE.search(codelet.code), pc - codelet.start
    if match is None:
        return None
    if offset >= match.end():
        if not 0 <= frame_size < fixed_size:
            return None
        return OF_INTERPRETED if frame_size else BY_FRAME_POINTER._replace(sp=(_R13, 0))
    pushes_left = match.start(1) - offset
    if offset <= match.start() or pushes_left == 1:
        return Caller(at(SP), (_R13, 0), (FP, 0))
    return Caller((_RAX, 0) if pushes_left else at(SP, 8), (_R13, 0), (FP, 0))


def in_epilogue(codelet: Codelet, pc: int) -> Caller | None:
    """For the interpreter, when it has removed a frame and not yet returned."""
    offset = pc - codelet.start
    for match in _EPILOGUE.finditer(codelet.code):
        if match.start() <= offset < match.end():
            return Caller(at(SP) if offset < match.start(1) else (_R13, 0), (_RBX, 0), (FP, 0))
    return None


def by_instructions(blob: Blob, pc: int, sp: int, fp: int, read: ReadCode) -> Caller | None:
    """For code that may have more or less on the stack than its blob's frame size."""
    is_adapter = b"adapters" in blob.name
    for way, machine in exits(pc, read, blob.span):
        base, offset = machine.get(SP)
        # Compiled code calls with a multiple of 16, so a return address lies 8 off one.
        misalignment = ((sp if base == SP else fp) + offset) % 16 if base in (SP, FP) else None
        caller = Caller(machine.load(machine.get(SP)), machine.get(SP, 8), machine.get(FP))
        if way is Way.INDIRECT_JUMP and is_adapter:
            # It moves the stack pointer, and hands the caller's own to the callee.
            return caller._replace(sp=machine.get(_R13))
        if way is Way.RETURN or (way is not Way.STAY and misalignment == 8):
            return caller
        has_popped_pc = machine.get(_RDX) == machine.load(machine.get(SP, -8))
        if way is Way.INDIRECT_JUMP and blob.method is None and has_popped_pc:
            # It goes to the caller's exception handler.
            return Caller(machine.get(_RDX), machine.get(SP), machine.get(FP))
        if way is Way.STAY and blob.method is not None and misalignment == 0:
            return linked_below(SP, blob.frame_size, machine)
    return None
