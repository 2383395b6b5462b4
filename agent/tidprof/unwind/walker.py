"""Checks the kernel's part of a walk, mends its leaf end, and finishes it from the copy."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from tidprof.arch import native
from tidprof.kernel import abi
from tidprof.kernel.records import RawSample
from tidprof.process.mappings import MappingTable
from tidprof.program.program import Program
from tidprof.unwind.cuts import Cut, CutError
from tidprof.unwind.machine_state import MachineState, UnknownRegisterError
from tidprof.unwind.steps import ENTRY_STEP, FRAME_POINTER_STEP, NO_STEP, Step, Steps

# As in bpf/walk.h.
_MAX_FRAME_POINTER_STEP = 1 << 20
_MAX_CHECKED_CHAINS = 4096
_KERNEL_CUTS = {
    abi.Outcome.WHOLE.value: "",
    abi.Outcome.TOO_DEEP.value: Cut.TOO_DEEP.value,
    abi.Outcome.COMPAT.value: Cut.COMPAT.value,
}


class Walk(NamedTuple):
    # An array of 64-bit addresses from the leaf. A return address is stored less one.
    addresses: bytes
    cut: str
    used_frame_pointer: bool


class Walker:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps = Steps(program)
        self._frameless_callers: dict[bytes, int] = {}

    def forget(self, changed: Sequence[tuple[int, int]]) -> None:
        """The generated code in these ranges has been replaced."""
        self._steps.in_call.forget(changed)
        self._steps.interrupted.forget(changed)

    def finish(self, sample: RawSample, kernels_table: MappingTable | None) -> Walk:
        """`kernels_table` is where the mappings that the kernel used came from, if it is known."""
        frames, stepped = sample.user_frames, bool(sample.flags & abi.SAMPLE_USED_FRAME_POINTER)
        if frames and kernels_table is not self._program.table:
            good = self._count_frames_before_stale(frames, kernels_table)
            if good is not None:
                return self._redo(sample, Walk(frames[: 8 * good], Cut.CODE_REPLACED, stepped))
        frameless = self._last_frameless(sample) if stepped else -1
        if frameless < 0 and sample.outcome in _KERNEL_CUTS:
            if sample.outcome == abi.Outcome.COMPAT:
                frames = array("Q", sample.next_frame[:1]).tobytes()
            return Walk(frames, _KERNEL_CUTS[sample.outcome], stepped)

        walk = _Progress(self._steps, sample, stepped)
        try:
            if frameless >= 0 and sample.leaf is None:
                return Walk(frames[: 8 * frameless + 8], Cut.NO_UNWIND_INFO, stepped)
            if frames and frameless < 0:
                walk.addresses.frombytes(frames)
            elif walk.from_leaf(rejoin_after=frameless + 1):
                walk.addresses.frombytes(frames[8 * frameless + 8 :])
            else:
                return walk.result()
            if sample.outcome in _KERNEL_CUTS:
                return walk.result(_KERNEL_CUTS[sample.outcome])
            walk.from_kernels_stop()
        except UnknownRegisterError as error:
            return self._redo(sample, walk.result(error.reason))
        except CutError as error:
            return walk.result(error.reason)
        return walk.result()

    def _redo(self, sample: RawSample, so_far: Walk) -> Walk:
        """From the leaf, all registers are known and no earlier rule is relied on."""
        walk = _Progress(self._steps, sample, False)
        try:
            walk.from_leaf(rejoin_after=0)
        except CutError:
            return so_far
        return walk.result()

    def _count_frames_before_stale(self, frames: bytes, table: MappingTable | None) -> int | None:
        for index, address in enumerate(memoryview(frames).cast("Q")):
            used, true = table and table.find(address), self._program.table.find(address)
            if not used or not true or not used.same_contents(true):
                return index + 1  # this address is still right: only its rule was not
        return None

    def _last_frameless(self, sample: RawSample) -> int:
        """The outermost frame at which the kernel's frame-pointer step may have skipped one."""
        callers = sample.user_frames[8:]
        index = self._frameless_callers.get(callers)
        if index is None:
            if len(self._frameless_callers) >= _MAX_CHECKED_CHAINS:
                self._frameless_callers.clear()
            index = self._frameless_callers[callers] = self._find_frameless_caller(callers)
        if index < 0 and sample.flags & abi.SAMPLE_LEAF_USED_FRAME_POINTER:
            pc = int.from_bytes(sample.user_frames[:8], "little")
            if sample.leaf is None or self._has_no_frame(pc, False, sample.leaf.code):
                return 0
        return index

    def _find_frameless_caller(self, callers: bytes) -> int:
        known = self._steps.in_call
        for index, address in enumerate(memoryview(callers).cast("Q"), 1):
            step = known.get(address)
            is_plain = step is FRAME_POINTER_STEP or (step is not None and step.inference is None)
            if not is_plain and self._has_no_frame(address + 1, True):
                return index
        return -1

    def _has_no_frame(self, pc: int, after_call: bool, code_bytes: bytes = b"") -> bool:
        try:
            step = self._steps.at(pc, after_call, code_bytes)
        except CutError:
            return False
        return step.inference is not None and step is not FRAME_POINTER_STEP


class _Progress:
    """One walk in user space. Its methods raise CutError, leaving the frames found so far."""

    def __init__(self, steps: Steps, sample: RawSample, used_frame_pointer: bool) -> None:
        self._steps = steps
        self._sample = sample
        self._used_frame_pointer = used_frame_pointer
        self.addresses = array("Q")

    def result(self, cut: str = "") -> Walk:
        if len(self.addresses) > abi.MAX_USER_FRAMES:
            cut = Cut.TOO_DEEP
        addresses = self.addresses[: abi.MAX_USER_FRAMES].tobytes()
        return Walk(addresses, cut, self._used_frame_pointer)

    def from_leaf(self, rejoin_after: int) -> bool:
        """Returns True on having passed `rejoin_after` frame-pointer frames, False at the root."""
        leaf = self._sample.leaf
        if leaf is None:
            self.addresses.append(self._sample.next_frame[0])
            raise CutError(Cut.STACK_NOT_COPIED)
        state = MachineState(self._sample, native.decode_registers(leaf.registers))
        return self._run(state, False, leaf.code, rejoin_after)

    def from_kernels_stop(self) -> None:
        registers = zip((native.PC, native.SP, native.FP), self._sample.next_frame, strict=True)
        after_call = bool(self._sample.flags & abi.SAMPLE_AT_RETURN_ADDRESS)
        pc = self._sample.next_frame[0]
        if after_call and self._used_frame_pointer and not self._steps.is_return_address(pc):
            raise CutError(Cut.BAD_RETURN_ADDRESS)
        self._run(MachineState(self._sample, dict(registers)), after_call, b"", 0)

    def _run(self, state: MachineState, after_call: bool, code: bytes, rejoin_after: int) -> bool:
        addresses, known = self.addresses, self._steps.in_call
        pc, forced = state.get(native.PC), None
        while len(addresses) <= abi.MAX_USER_FRAMES:
            step = forced or (known.get(pc - 1) if after_call else None)
            if step is None or step is NO_STEP:
                step = self._find(pc, after_call, code)
            rule, inference = step
            # The signal trampoline is entered at its first byte, with no call before it.
            addresses.append(pc if rule and rule.is_signal_frame else pc - after_call)
            if rule is None:
                return False
            if inference is not None and not inference.is_certain and not self._holds(state, step):
                rule, inference = native.FRAME_POINTER_RULE, FRAME_POINTER_STEP.inference
            cfa = state.frame_address(rule)
            if rejoin_after and cfa == state.get(native.FP) + 16:
                rejoin_after -= 1
                if not rejoin_after:
                    return True
            if inference is not None:
                registers = self._checked_caller(state, Step(rule, inference), cfa)
                self._used_frame_pointer = True
            elif after_call and cfa <= state.get(native.SP) and not rule.is_signal_frame:
                raise CutError(Cut.BAD_RULE)
            else:
                registers = state.callers_registers(rule, cfa)
            state.become(registers)
            if not after_call and not rule.is_signal_frame:
                state.forget_scratch_registers()
            forced = ENTRY_STEP if inference and inference.caller_has_no_frame else None
            pc, after_call, code = registers[native.PC], not rule.is_signal_frame, b""
        raise CutError(Cut.TOO_DEEP)

    def _find(self, pc: int, after_call: bool, code: bytes) -> Step:
        try:
            return self._steps.at(pc, after_call, code)
        except CutError as error:
            # A sampled pc is true wherever it points. A return address into nothing is not.
            if error.reason is not Cut.UNKNOWN_CODE or not after_call:
                self.addresses.append(pc - after_call)
            raise

    def _holds(self, state: MachineState, step: Step) -> bool:
        assert step.rule is not None
        try:
            self._checked_caller(state, step, state.frame_address(step.rule))
        except CutError:
            return False
        return True

    def _checked_caller(self, state: MachineState, step: Step, cfa: int) -> dict[int, int]:
        assert step.rule is not None
        is_plausible = not cfa % 8 and 0 <= cfa - state.get(native.SP) <= _MAX_FRAME_POINTER_STEP
        if is_plausible:
            registers = state.callers_registers(step.rule, cfa)
            if self._steps.is_return_address(registers[native.PC]):
                return registers
        raise CutError(Cut.NO_UNWIND_INFO)
