"""Crosses a JVM's frames in the copy of a stack, and notes them as bpf/runtimes/hotspot.h does."""

from collections.abc import Callable

from tidprof.arch import native
from tidprof.arch.machine_state import MachineState
from tidprof.arch.symbolic import Value
from tidprof.kernel.records import RawSample
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.profile.cuts import Cut, CutError
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.continuations import moves_continuations
from tidprof.runtimes.hotspot.jvm import Jvm
from tidprof.runtimes.hotspot.layout import EMPTY_LEAF, IN_CALLED_STUB, LOW_HALF, NO_BCI, NOTE
from tidprof.runtimes.hotspot.shapes import native as shapes
from tidprof.runtimes.hotspot.shapes.caller import (
    BCP_ABOVE_END,
    LAST_SP,
    METHOD,
    Caller,
    of_whole_frame,
)
from tidprof.runtimes.reader import Stepper

# These rebuild the frames above them as they run. share/code/codeBlob.cpp names them.
_DEOPTIMIZERS = (b"DeoptimizationBlob", b"UncommonTrapBlob")
_WORD_MASK = (1 << 64) - 1

# Takes a blob, and a pc, sp and fp in it.
FindCaller = Callable[[Blob, int, int, int], Caller | None]


def evaluate(value: Value, state: MachineState) -> int:
    base, offset = value
    if isinstance(base, tuple):
        return state.read_word(evaluate(base, state)) + offset & _WORD_MASK
    if not isinstance(base, int) or base < 0:
        raise CutError(Cut.NO_UNWIND_INFO)
    return state.get(base) + offset & _WORD_MASK


class HotSpotStepper(Stepper):
    """Takes the steps over a JVM's frames that BPF has left to the agent.

    Memory is read after the sample, so each frame needs a reason to think it unchanged.
    """

    def __init__(self, jvm: Jvm, sample: RawSample, find_caller: FindCaller) -> None:
        self.code = jvm.code
        self.notes = bytearray(sample.notes)
        self._jvm = jvm
        self._time = sample.time
        self._find_caller = find_caller
        self._leaf_sp = sample.leaf and native.stack_pointer(sample.leaf.registers)
        header, *notes = NOTE.iter_unpack(sample.notes)
        self._scans: int = header[1]
        self._collections: int = header[-1]
        self._kernels = {sp: (subject, identity) for sp, _, subject, identity in notes}

    def step(self, state: MachineState, after_call: bool) -> dict[int, int]:
        pc, sp, jvm = state.get(native.PC), state.get(native.SP), self._jvm
        is_java = True
        if pc in jvm.interpreter.code:
            caller = self._interpreted(state, pc, sp, after_call)
        elif pc == jvm.layout.call_stub_return:
            caller, is_java = shapes.BY_FRAME_POINTER, False
        else:
            blob = self._blob_at(pc, sp)
            if moves_continuations(blob):
                raise CutError(Cut.CALLERS_ON_HEAP)
            caller, is_java = self._in_blob(state, blob, after_call), blob.method is not None
        registers = {
            native.PC: evaluate(caller.pc, state) & ADDRESS_MASK,
            native.SP: evaluate(caller.sp, state),
            native.FP: evaluate(caller.fp, state),
        }
        if native.LINK is not None:
            # A frame may begin in the unused end of an interpreted caller's.
            has_frame = caller.fp == shapes.BY_FRAME_POINTER.fp
            top = state.get(native.FP) + 16 if has_frame else sp
            registers[native.SP] = max(registers[native.SP], top)
        if registers[native.SP] == sp == self._leaf_sp and not after_call:
            # Its return address is in a register, and its caller's note will have the same sp.
            _, *rest = NOTE.unpack(self.notes[-NOTE.size :])
            self._note(sp + EMPTY_LEAF, *rest)
            self._kernels.pop(sp & LOW_HALF, None)
        elif registers[native.SP] <= sp:
            raise CutError(Cut.NO_UNWIND_INFO)
        if is_java and registers[native.PC] not in self.code:
            raise CutError(Cut.NO_UNWIND_INFO)
        if registers[native.PC] not in self.code and not self._follows_call(registers[native.PC]):
            raise CutError(Cut.NO_UNWIND_INFO)
        return registers

    def _note(self, sp: int, position: int, subject: int, identity: int) -> None:
        self.notes += NOTE.pack(sp & LOW_HALF, position & LOW_HALF, subject, identity)

    def _was_there(self, sp: int, subject: int, identity: int, known_since: int) -> bool:
        if (noted := self._kernels.get(sp & LOW_HALF)) is not None:
            return noted == (subject, identity)
        if known_since < self._time:
            return True
        if subject in self.code and self._jvm.may_have_freed_code_since(self._scans):
            return False
        return self._jvm.count_collections() == self._collections

    def _follows_call(self, pc: int) -> bool:
        code = self._jvm.memory.read(pc - native.LONGEST_CALL, native.LONGEST_CALL)
        return native.follows_call(code)

    def _interpreted(self, state: MachineState, pc: int, sp: int, after_call: bool) -> Caller:
        interpreter, fp = self._jvm.interpreter, state.get(native.FP)
        fixed_size: int = self._jvm.layout.fixed_frame
        may_be_calling = pc not in interpreter.running
        if not after_call:
            self._note(sp, 0, 0, 0)
            codelet = interpreter.codelet_at(pc)
            if caller := shapes.in_epilogue(codelet, pc):
                return caller
            may_be_calling |= b"invoke" in codelet.description
            is_entry = pc in interpreter.entries
            if is_entry and (caller := shapes.in_prologue(codelet, pc, fp - sp, fixed_size)):
                self._note_method(sp, state.get(shapes.METHOD_REGISTER), None)
                return caller
        # Where there is no frame, the register may point at an older one, which is in a call.
        has_frame = sp + fixed_size <= fp
        if not has_frame or (not may_be_calling and state.read_word(fp + LAST_SP)):
            raise CutError(Cut.BAD_RETURN_ADDRESS if after_call else Cut.NO_UNWIND_INFO)
        pointers = [] if after_call else [state.get(shapes.BCP_REGISTER)]
        pointers.append(state.read_word(fp - fixed_size + BCP_ABOVE_END))
        self._note_method(sp, state.read_word(fp + METHOD), pointers)
        return shapes.OF_INTERPRETED

    def _note_method(self, sp: int, address: int, pointers: list[int] | None) -> None:
        """One of `pointers` must point into the bytecode. With None it has not begun to run."""
        methods = self._jvm.methods
        bytecode = methods.recent_bytecode(address)
        method = None if bytecode is None else methods.of(address, bytecode)
        if bytecode is None or method is None:
            raise CutError(Cut.CODE_REPLACED)
        bci = NO_BCI
        if bytecode.code and pointers is not None:
            bci = next((bytecode.code.index(at) for at in pointers if at in bytecode.code), -1)
            if bci < 0:
                raise CutError(Cut.BAD_RETURN_ADDRESS)
        if self._was_there(sp, address, bytecode.identity, method.known_since):
            self._note(sp, bci, address, bytecode.identity)

    def _blob_at(self, pc: int, sp: int) -> Blob:
        blobs, noted = self._jvm.blobs, self._kernels.get(sp & LOW_HALF)
        blob = blobs.holding(pc) if noted is None else blobs.find(*noted)
        if blob is None or pc not in blob.span:
            raise CutError(Cut.UNKNOWN_CODE)
        if blob.method and not self._was_there(sp, blob.span[0], blob.identity, blob.known_since):
            raise CutError(Cut.CODE_REPLACED)
        return blob

    def _in_blob(self, state: MachineState, blob: Blob, after_call: bool) -> Caller:
        pc, sp, start = state.get(native.PC), state.get(native.SP), blob.span.start
        position = pc - start
        is_deoptimized = position in blob.deopt_handlers
        if is_deoptimized:
            position = state.read_word(sp + blob.original_pc_offset) - start
        is_at_safepoint = is_deoptimized or (after_call and blob.has_scope_at(position))
        if after_call and not is_at_safepoint and not self._follows_call(pc):
            raise CutError(Cut.BAD_RETURN_ADDRESS)
        if blob.method and not after_call and shapes.is_in_called_stub(blob, position, sp):
            position = IN_CALLED_STUB
        self._note(sp, position, start, blob.identity)

        caller: Caller | None = of_whole_frame(blob.frame_size)
        if blob.name in _DEOPTIMIZERS:
            returns_to = state.read_word(sp + blob.frame_size - 8)
            if not after_call or returns_to in self._jvm.interpreter.code:
                caller = None
        elif not is_at_safepoint and (blob.method or not after_call or not blob.frame_size):
            caller = self._find_caller(blob, pc, sp, state.get(native.FP))
        if caller is None:
            raise CutError(Cut.NO_UNWIND_INFO)
        return caller
