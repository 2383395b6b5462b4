"""Checks the kernel's part of a walk, mends its leaf end, and finishes it from the copy."""

import contextlib
import struct
from collections.abc import Sequence
from itertools import compress, count
from operator import not_

from tidprof.address_space.program import Program
from tidprof.arch import native
from tidprof.arch.machine_state import UnknownRegisterError
from tidprof.kernel import abi
from tidprof.kernel.records import RawSample, new_tuple
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.process.mappings import MappingTable
from tidprof.profile.cuts import Cut, CutError
from tidprof.unwind.copy_walk import CopyWalk
from tidprof.unwind.kernel_rules import reduce_rule
from tidprof.unwind.steps import Steps
from tidprof.unwind.walk import FRAME_SIZE, NO_KEY, Walk, addresses_of

# In place of the index of a frame that has none: there is no such frame, in any sample with this
# signature, or only as far as this sample's code and stack show.
_NONE, _NONE_THIS_TIME = -1, -2
_FRAME = struct.Struct("4Q")
_KERNEL_CUTS = {
    abi.Outcome.WHOLE.value: "",
    abi.Outcome.TOO_DEEP.value: Cut.TOO_DEEP.value,
    abi.Outcome.COMPAT.value: Cut.COMPAT.value,
}


class Walker:
    """Gives each sample of one program its true frames, as far as they can be known."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps = Steps(program)

    def clear(self) -> None:
        self._steps = Steps(self._program)

    def forget(self, changed: Sequence[tuple[int, int]]) -> None:
        """The code in these ranges has been replaced."""
        self._steps.in_call.forget(changed)
        self._steps.interrupted.forget(changed)

    def has_frame(self, call: int) -> bool:
        """False if the kernel's frame-pointer step from a call at this address skips a caller."""
        return not (self._program.keeps_frame_pointer and self._has_no_frame(call + 1, True))

    def finish(
        self, sample: RawSample, kernels_table: MappingTable | None, checked: Sequence[object]
    ) -> Walk:
        """`kernels_table` is where the mappings that the kernel used came from, if it is known.

        `checked` is true for each of the kernel's frames whose key has passed here before.
        """
        frames, reader = sample.user_frames, self._program.reader
        stepped = bool(sample.flags & abi.SAMPLE_USED_FRAME_POINTER)
        if frames and kernels_table is not self._program.table:
            good = self._count_frames_before_stale(frames, kernels_table)
            if good is not None:
                return self._redo(sample, _cut_after(sample, good, Cut.CODE_REPLACED))
        if frames and reader and (good := reader.count_sound_frames(sample)) is not None:
            return self._redo(sample, _cut_after(sample, good, Cut.NO_UNWIND_INFO))
        frameless = self._frameless_index(sample, checked) if stepped else _NONE
        if (
            frameless == 0
            and sample.outcome in _KERNEL_CUTS
            and (mended := self._mend_leaf(sample))
        ):
            return mended
        if frameless < 0 and sample.outcome in _KERNEL_CUTS:
            if sample.outcome == abi.Outcome.COMPAT:
                frames = _FRAME.pack(*sample.next_frame, NO_KEY)
            cut, is_repeatable = (
                _KERNEL_CUTS[sample.outcome],
                frameless == _NONE and bool(sample.user_frames),
            )
            return new_tuple(Walk, (frames, cut, stepped, sample.notes, is_repeatable, None))
        if frameless >= 0 and sample.leaf is None:
            return _cut_after(sample, frameless + 1, Cut.NO_UNWIND_INFO)

        walk = self._copy_walk(sample, stepped, tracks_all_registers=False)
        try:
            if frames and frameless < 0:
                walk.frames.frombytes(frames)
            elif not frames:
                walk.from_leaf(has_frame=self._reader_knows_of_frame(sample, sample.next_frame[0]))
                return walk.result()
            elif walk.from_leaf(_frame_pointer(frames, frameless)):
                walk.frames.frombytes(frames[(frameless + 1) * FRAME_SIZE :])
            else:
                return walk.result()
            if sample.outcome in _KERNEL_CUTS:
                return walk.result(_KERNEL_CUTS[sample.outcome])
            walk.from_kernels_stop()
        except UnknownRegisterError as error:
            return self._redo(sample, walk.result(error.reason))
        except CutError as error:
            so_far = walk.result(error.reason)
            # On arm64, the kernel's first step may have been over an inverted frame (copy_walk.py).
            is_doubtful = native.LINK is not None and 0 < len(frames) <= 2 * FRAME_SIZE
            is_redone = is_doubtful and error.reason is Cut.BAD_RETURN_ADDRESS
            return self._redo(sample, so_far) if is_redone else so_far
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

    def _frameless_index(self, sample: RawSample, checked: Sequence[object]) -> int:
        """A frame whose frame-pointer step in the kernel may have skipped a caller."""
        if not all(checked):
            addresses = addresses_of(sample.user_frames)
            for index in compress(count(), map(not_, checked)):
                if index and self._has_no_frame(addresses[index] + 1, True):
                    return index
        if not sample.flags & abi.SAMPLE_LEAF_USED_FRAME_POINTER:
            return _NONE
        pc, _, _, key = _FRAME.unpack_from(sample.user_frames)
        # A runtime's key stands for the very instruction, which a bare address does not.
        if checked[0] and key != pc:
            return _NONE
        if sample.leaf is None:
            return 0
        if (step := self._steps.interrupted.get(pc)) is not None and step.rule is not None:
            is_frameless = step.inference is not None and step.rule is not native.FRAME_POINTER_RULE
            return 0 if is_frameless else _NONE
        if pc not in self._steps.interrupted and self._reader_knows_of_frame(sample, pc):
            return _NONE
        if self._has_no_frame(pc, False, sample.leaf.code):
            return 0 if self._may_hide_caller(sample) else _NONE_THIS_TIME
        return _NONE if key != pc or pc in self._steps.interrupted else _NONE_THIS_TIME

    def _reader_knows_of_frame(self, sample: RawSample, pc: int) -> bool:
        reader = self._program.reader if self._program.keeps_frame_pointer else None
        region = reader and self._program.region_at(pc)
        return bool(reader and region and region.is_generated and reader.leaf_has_frame(sample))

    def _mend_leaf(self, sample: RawSample) -> Walk | None:
        """Puts back the caller that the kernel skipped above a frameless leaf, if that is simple.

        It is if the return address is near the top of the stack, and leads to code that is known
        to own the frame pointer.
        """
        if sample.leaf is None or native.LINK is not None:
            return None
        pc, sp, fp, _ = _FRAME.unpack_from(sample.user_frames)
        try:
            rule, inference, _, _ = self._steps.at(pc, False, sample.leaf.code)
        except CutError:
            return None
        if rule is None or inference is None or inference.caller_has_no_frame:
            return None
        kind, height, fp_offset, return_offset = reduce_rule(rule)
        words, slot = memoryview(sample.leaf.stack).cast("Q"), (height + return_offset) // 8
        if kind is not abi.RuleKind.SP_BASED or height % 8 or not 0 <= slot < len(words):
            return None
        saved_at = (height + fp_offset) // 8
        if fp_offset and not (0 <= saved_at < len(words) and words[saved_at] == fp):
            return None
        call = (words[slot] & ADDRESS_MASK) - 1
        if sp + height > fp or not self._steps.is_call_with_frame(call):
            return None
        # Code in a file is named by its address alone, and stays as it is.
        is_in_file = pc in self._steps.interrupted
        frames = _FRAME.pack(pc, sp, fp, NO_KEY) + _FRAME.pack(call, sp + height, fp, NO_KEY)
        frames += sample.user_frames[FRAME_SIZE:]
        return Walk(frames, _KERNEL_CUTS[sample.outcome], True, sample.notes, is_in_file, 8 * slot)

    def _may_hide_caller(self, sample: RawSample) -> bool:
        """If the leaf's code has gone: with no code address below its frame, none was skipped."""
        assert sample.leaf is not None
        pc, sp, fp, _ = _FRAME.unpack_from(sample.user_frames)
        with contextlib.suppress(CutError):
            self._steps.at(pc, False, sample.leaf.code)
            return True
        if native.LINK is not None or not 0 <= fp - sp <= len(sample.leaf.stack) or (fp - sp) % 8:
            return True
        words = memoryview(sample.leaf.stack)[: fp - sp].cast("Q")
        return any(map(self._program.table.find, words))

    def _has_no_frame(self, pc: int, after_call: bool, code_bytes: bytes = b"") -> bool:
        try:
            step = self._steps.at(pc, after_call, code_bytes)
        except CutError as error:
            return error.reason is Cut.NO_UNWIND_INFO
        return step.inference is not None and step.rule is not native.FRAME_POINTER_RULE


def _frame_pointer(frames: bytes, index: int) -> int:
    return memoryview(frames).cast("Q")[index * abi.WORDS_PER_FRAME + 2]


def _cut_after(sample: RawSample, count: int, cut: str) -> Walk:
    stepped = bool(sample.flags & abi.SAMPLE_USED_FRAME_POINTER)
    return Walk(sample.user_frames[: count * FRAME_SIZE], cut, stepped, sample.notes)
