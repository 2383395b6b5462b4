"""Checks the kernel's part of a walk, mends its leaf end, and finishes it from the copy."""

import contextlib
from array import array
from collections.abc import Sequence

from tidprof.address_space.program import Program
from tidprof.arch import native
from tidprof.arch.machine_state import UnknownRegisterError
from tidprof.kernel import abi
from tidprof.kernel.records import RawSample
from tidprof.process.mappings import MappingTable
from tidprof.profile.cuts import Cut, CutError
from tidprof.unwind.copy_walk import CopyWalk
from tidprof.unwind.steps import Steps
from tidprof.unwind.walk import FRAME_SIZE, Walk, addresses_of

_MAX_CHECKED_CHAINS = 4096
_KERNEL_CUTS = {
    abi.Outcome.WHOLE.value: "",
    abi.Outcome.TOO_DEEP.value: Cut.TOO_DEEP.value,
    abi.Outcome.COMPAT.value: Cut.COMPAT.value,
}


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

        def first(count: int, cut: str) -> Walk:
            return Walk(frames[: count * FRAME_SIZE], cut, stepped, sample.notes)

        if frames and kernels_table is not self._program.table:
            good = self._count_frames_before_stale(frames, kernels_table)
            if good is not None:
                return self._redo(sample, first(good, Cut.CODE_REPLACED))
        reader = self._program.reader
        if frames and reader and (good := reader.count_sound_frames(sample)) is not None:
            return self._redo(sample, first(good, Cut.NO_UNWIND_INFO))
        frameless = self._frameless_index(sample) if stepped else -1
        if frameless < 0 and sample.outcome in _KERNEL_CUTS:
            if sample.outcome == abi.Outcome.COMPAT:
                frames = array("Q", sample.next_frame).tobytes()
            return Walk(frames, _KERNEL_CUTS[sample.outcome], stepped, sample.notes)
        if frameless >= 0 and sample.leaf is None:
            return first(frameless + 1, Cut.NO_UNWIND_INFO)

        walk = self._copy_walk(sample, stepped, tracks_all_registers=False)
        try:
            if frames and frameless < 0:
                walk.frames.frombytes(frames)
            elif walk.from_leaf(_frame_pointer(frames, frameless) if frames else None):
                walk.frames.frombytes(frames[(frameless + 1) * FRAME_SIZE :])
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

    def _copy_walk(self, sample: RawSample, stepped: bool, tracks_all_registers: bool) -> CopyWalk:
        reader = self._program.reader
        stepper = None if reader is None else reader.stepper(sample)
        return CopyWalk(self._steps, sample, stepper, stepped, tracks_all_registers)

    def _redo(self, sample: RawSample, so_far: Walk) -> Walk:
        """From the leaf, all registers are known and no earlier rule is relied on."""
        walk = self._copy_walk(sample, False, tracks_all_registers=True)
        try:
            walk.from_leaf()
        except CutError:
            return so_far
        return walk.result()

    def _count_frames_before_stale(self, frames: bytes, table: MappingTable | None) -> int | None:
        for index, address in enumerate(addresses_of(frames)):
            used, true = table and table.find(address), self._program.table.find(address)
            if not (used and true and used.same_contents(true)) or true.may_be_reload_of(used):
                return index + 1  # this address is still right: only its rule was not
        return None

    def _frameless_index(self, sample: RawSample) -> int:
        """A frame whose frame-pointer step in the kernel may have skipped a caller, or -1."""
        callers = addresses_of(sample.user_frames)[1:].tobytes()
        index = self._frameless_callers.get(callers)
        if index is None:
            if len(self._frameless_callers) >= _MAX_CHECKED_CHAINS:
                self._frameless_callers.clear()
            index = self._frameless_callers[callers] = self._find_frameless_caller(callers)
        if index < 0 and sample.flags & abi.SAMPLE_LEAF_USED_FRAME_POINTER:
            pc = int.from_bytes(sample.user_frames[:8], "little")
            if sample.leaf is None:
                return 0
            if self._has_no_frame(pc, False, sample.leaf.code) and self._may_hide_caller(sample):
                return 0
        return index

    def _may_hide_caller(self, sample: RawSample) -> bool:
        """If the leaf's code has gone: with no code address below its frame, none was skipped."""
        assert sample.leaf is not None
        pc, sp, fp = memoryview(sample.user_frames).cast("Q")[: abi.WORDS_PER_FRAME]
        with contextlib.suppress(CutError):
            self._steps.at(pc, False, sample.leaf.code)
            return True
        if native.LINK is not None or not 0 <= fp - sp <= len(sample.leaf.stack) or (fp - sp) % 8:
            return True
        words = memoryview(sample.leaf.stack)[: fp - sp].cast("Q")
        return any(map(self._program.table.find, words))

    def _find_frameless_caller(self, callers: bytes) -> int:
        known = self._steps.in_call
        for index, address in enumerate(memoryview(callers).cast("Q"), 1):
            step = known.get(address)
            if step is not None and (step.quick or step.inference is None):
                continue
            if self._has_no_frame(address + 1, True):
                return index
        return -1

    def _has_no_frame(self, pc: int, after_call: bool, code_bytes: bytes = b"") -> bool:
        try:
            step = self._steps.at(pc, after_call, code_bytes)
        except CutError as error:
            return error.reason is Cut.NO_UNWIND_INFO
        return step.inference is not None and step.rule is not native.FRAME_POINTER_RULE


def _frame_pointer(frames: bytes, index: int) -> int:
    return memoryview(frames).cast("Q")[index * abi.WORDS_PER_FRAME + 2]
