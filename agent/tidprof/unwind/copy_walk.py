"""Walks the copy of a stack that came with a sample."""

from array import array
from collections.abc import Container

from tidprof.arch import native
from tidprof.arch.inference import Inference
from tidprof.arch.machine_state import MachineState
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Saved
from tidprof.kernel import abi
from tidprof.kernel.records import RawSample
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.profile.cuts import Cut, CutError
from tidprof.runtimes.reader import Stepper
from tidprof.unwind.steps import ENTRY_STEP, FRAME_POINTER_STEP, NO_STEP, TRUSTED_STEP, Step, Steps
from tidprof.unwind.walk import NO_KEY, Walk

# As in bpf/walk.h.
_MAX_FRAME_POINTER_STEP = 1 << 20
# On arm64, by SpiderMonkey's entry to WebAssembly: all the registers that a callee preserves.
_MAX_SAVED_ABOVE_COPY = 320
# Its regular expressions there push the frame pointer first, and then the return address
# (createStackFrame in js/src/irregexp/RegExpNativeMacroAssembler.cpp).
_INVERTED_FRAME_RULE = native.ENTRY_RULE._replace(
    cfa=Cfa(native.FP, 24),
    registers=(
        RegisterRule(native.FP, Saved.AT_OFFSET, -24),
        RegisterRule(native.ENTRY_RULE.return_register, Saved.AT_OFFSET, -32),
    ),
)
_MAX_WORDS = abi.WORDS_PER_FRAME * abi.MAX_USER_FRAMES
_HAS_LINK_REGISTER = native.LINK is not None
_SP_BASED = abi.RuleKind.SP_BASED
_CUTS_AFTER_FRAME = (Cut.NO_UNWIND_INFO, Cut.STACK_NOT_COPIED)


class CopyWalk:
    """Walks one sample's stack in the agent, from the copy that came with it.

    One walk in user space. Its methods raise CutError, leaving the frames found so far.
    """

    def __init__(
        self,
        steps: Steps,
        sample: RawSample,
        stepper: Stepper | None,
        used_frame_pointer: bool,
        tracks_all_registers: bool = False,
    ) -> None:
        self._tracks_all_registers = tracks_all_registers
        self._steps = steps
        self._sample = sample
        self._stepper = stepper
        self._runtimes_code: Container[int] = () if stepper is None else stepper.code
        self._used_frame_pointer = used_frame_pointer
        # The last step went by the frame pointer, which on arm64 leaves the stack pointer open.
        self._is_sp_in_doubt = False
        # The frames after a step that rests on a guess are believed only if they reach the root.
        self._certain_words = 0
        self._last_rule_is_published = False
        self._may_meet_copies = steps.may_meet_copies
        self.frames = array("Q")

    def result(self, cut: str = "") -> Walk:
        if len(self.frames) > _MAX_WORDS:
            cut = Cut.TOO_DEEP
        elif cut and self._certain_words:
            del self.frames[self._certain_words :]
        frames = self.frames[:_MAX_WORDS].tobytes()
        notes = self._sample.notes if self._stepper is None else bytes(self._stepper.notes)
        return Walk(frames, cut, self._used_frame_pointer, notes)

    def from_leaf(self, rejoin_at: int | None = None, has_frame: bool = False) -> bool:
        """Returns False at the root, or True at the frame that `rejoin_at` points to.

        `has_frame` says that the leaf is known to have a frame-pointer frame.
        """
        leaf = self._sample.leaf
        if leaf is None:
            self.frames.extend((*self._sample.next_frame, NO_KEY))
            raise CutError(Cut.STACK_NOT_COPIED)
        state = MachineState(self._sample.stack_copy, native.decode_registers(leaf.registers))
        return self._run(state, False, leaf.code, rejoin_at, TRUSTED_STEP if has_frame else None)

    def from_kernels_stop(self) -> None:
        registers = zip((native.PC, native.SP, native.FP), self._sample.next_frame, strict=True)
        after_call = bool(self._sample.flags & abi.SAMPLE_AT_RETURN_ADDRESS)
        self._is_sp_in_doubt = bool(self._sample.flags & abi.SAMPLE_SP_IN_DOUBT)
        pc = self._sample.next_frame[0]
        if after_call and self._used_frame_pointer and not self._steps.is_return_address(pc, True):
            raise CutError(Cut.BAD_RETURN_ADDRESS)
        self._run(MachineState(self._sample.stack_copy, dict(registers)), after_call, b"", None)

    def _run(
        self,
        state: MachineState,
        after_call: bool,
        code: bytes,
        rejoin_at: int | None,
        forced: Step | None = None,
    ) -> bool:
        frames, known = self.frames, self._steps.in_call
        pc = state.get(native.PC)
        while len(frames) <= _MAX_WORDS:
            if after_call and not (forced or rejoin_at or self._tracks_all_registers):
                pc = self._run_quickly(state, pc)
            if after_call and self._last_rule_is_published and self._is_start_of_fibre(state, pc):
                return False
            self._last_rule_is_published = False
            if pc in self._runtimes_code:
                pc, after_call, code = self._cross(state, pc, after_call), True, b""
                forced, self._is_sp_in_doubt = None, False
                continue
            step = forced or (known.get(pc - 1) if after_call else None)
            if step is None or step is NO_STEP:
                step = self._find(state, pc, after_call, code)
            rule, inference, _, is_past_end = step
            is_trampoline = rule is not None and rule.is_signal_frame
            is_placed = not self._is_sp_in_doubt or rule is None or self._settle_sp(state, rule)
            # No call precedes the signal trampoline, which is returned to at its first byte.
            self._add(state, pc - (is_past_end or (after_call and not is_trampoline)))
            if rule is None:
                return False
            if not is_placed:
                raise CutError(Cut.NO_UNWIND_INFO)
            if is_trampoline and not after_call:
                sp, fp = state.get(native.SP), state.get(native.FP)
                if not native.is_signal_frame_whole(sp, fp, state.read_word):
                    raise CutError(Cut.STACK_SWITCH)
            if inference is not None and inference.is_in_file:
                if not inference.is_certain:
                    self._certain_words = self._certain_words or len(frames)
            elif inference is not None:
                if after_call:
                    state.forget_scratch_registers()
                if not after_call and self._has_inverted_frame(state):
                    rule, inference = _INVERTED_FRAME_RULE, Inference(_INVERTED_FRAME_RULE)
                elif not inference.is_certain and not self._holds(state, step):
                    rule, inference = native.FRAME_POINTER_RULE, FRAME_POINTER_STEP.inference
            cfa = state.frame_address(rule)
            if rejoin_at and cfa == rejoin_at + 16:
                return True
            leaves_stack = rule.is_signal_frame or rule.switches_stack
            if after_call and cfa <= state.get(native.SP) and not leaves_stack:
                raise CutError(Cut.BAD_RULE if inference is None else Cut.NO_UNWIND_INFO)
            if inference is not None:
                registers = self._checked_caller(state, Step(rule, inference), cfa)
                self._used_frame_pointer = True
                if self._may_meet_copies and rule is native.FRAME_POINTER_RULE:
                    registers[native.SP] = native.callers_sp_past_copy(cfa - 16, state.read_word)
            else:
                registers = state.callers_registers(rule, cfa)
                self._last_rule_is_published = True
            state.become(registers)
            self._is_sp_in_doubt = _HAS_LINK_REGISTER and rule is native.FRAME_POINTER_RULE
            forced = ENTRY_STEP if inference and inference.caller_has_no_frame else None
            pc, after_call, code = registers[native.PC], not rule.is_signal_frame, b""
        raise CutError(Cut.TOO_DEEP)

    def _is_start_of_fibre(self, state: MachineState, pc: int) -> bool:
        """As in bpf/walk.h, which says why."""
        if not self._steps.may_meet_fibres:
            return False
        if pc and _HAS_LINK_REGISTER and not state.get(native.FP):
            return self._steps.follows_no_call(pc)
        return not pc

    def _has_inverted_frame(self, state: MachineState) -> bool:
        if not (_HAS_LINK_REGISTER and self._may_meet_copies):
            return False
        inverted = Step(_INVERTED_FRAME_RULE, None)
        return not self._holds(state, FRAME_POINTER_STEP) and self._holds(state, inverted)

    def _settle_sp(self, state: MachineState, rule: FrameRule) -> bool:
        lowest, pc = state.get(native.SP), state.get(native.PC)
        sp = native.stack_pointer_beyond_step(rule, lowest, state.get(native.FP))
        if sp is None and self._may_meet_copies:
            # The frame began with the original of its return address, in 16 bytes of its own.
            slots = range(lowest, lowest + _MAX_SAVED_ABOVE_COPY, 16)
            sp = next((slot + 16 for slot in slots if state.read_word(slot) == pc), None)
        if sp is not None:
            state.set(native.SP, sp)
        return sp is not None

    def _cross(self, state: MachineState, pc: int, after_call: bool) -> int:
        assert self._stepper is not None
        if after_call and state.knows_scratch_registers:
            state.forget_scratch_registers()
        try:
            registers = self._stepper.step(state, after_call)
        except CutError as error:
            if not after_call or error.reason in _CUTS_AFTER_FRAME:
                self._add(state, pc - after_call)
            raise
        self._add(state, pc - after_call)
        state.become(registers)
        return registers[native.PC]

    def _run_quickly(self, state: MachineState, pc: int) -> int:
        """Cross known, simple frames as the kernel does, and like it forget the other registers."""
        known, read, frames = self._steps.in_call.get, state.read_word, self.frames
        step = known(pc - 1)
        if step is None or step.quick is None:
            return pc
        sp, fp = state.get(native.SP), state.get(native.FP)
        stop = self._runtimes_code
        while step is not None and step.quick and len(frames) <= _MAX_WORDS and pc not in stop:
            kind, cfa_offset, fp_offset, return_offset = step.quick
            cfa = (sp if kind is _SP_BASED else fp) + cfa_offset
            if cfa <= sp or (step.inference and (cfa & 7 or cfa - sp > _MAX_FRAME_POINTER_STEP)):
                break
            if self._is_sp_in_doubt and kind is _SP_BASED:
                break
            frames.extend((pc - 1, sp, fp, NO_KEY))
            self._is_sp_in_doubt = _HAS_LINK_REGISTER and step.inference is not None
            self._used_frame_pointer |= step.inference is not None
            pc, sp = read(cfa + return_offset) & ADDRESS_MASK, cfa
            if step.inference and self._may_meet_copies:
                sp = native.callers_sp_past_copy(fp, read)
            fp = read(cfa + fp_offset) if fp_offset else fp
            was_inferred, step = step.inference, known(pc - 1)
            self._last_rule_is_published = not was_inferred
            if was_inferred and step is None and not self._steps.is_return_address(pc, True):
                raise CutError(Cut.NO_UNWIND_INFO)
        state.become({native.PC: pc, native.SP: sp, native.FP: fp})
        return pc

    def _add(self, state: MachineState, address: int) -> None:
        try:
            fp = state.get(native.FP)
        except CutError:
            fp = 0
        self.frames.extend((address, state.get(native.SP), fp, NO_KEY))

    def _find(self, state: MachineState, pc: int, after_call: bool, code: bytes) -> Step:
        try:
            return self._steps.at(pc, after_call, code)
        except CutError as error:
            # A sampled pc is true wherever it points. A return address into nothing is not.
            if error.reason is not Cut.UNKNOWN_CODE or not (after_call or self.frames):
                self._add(state, pc - after_call)
            elif not after_call:
                # Nor is the signal frame that led here: the kernel was still setting it up.
                del self.frames[-abi.WORDS_PER_FRAME :]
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
            by_frame_pointer = step.rule is native.FRAME_POINTER_RULE
            if self._steps.is_return_address(registers[native.PC], by_frame_pointer):
                return registers
        raise CutError(Cut.NO_UNWIND_INFO)
