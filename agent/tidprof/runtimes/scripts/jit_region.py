"""Crosses the code of a JIT that keeps its scripts' frames elsewhere, as bpf/jit_region.h does."""

from tidprof.arch import native
from tidprof.arch.machine_state import MachineState
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.profile.cuts import Cut, CutError
from tidprof.runtimes.reader import Stepper
from tidprof.runtimes.scripts.layout import JitRegion


class JitRegionStepper(Stepper):
    """Finds the return address into the runtime, which is near a known place on the stack."""

    def __init__(self, region: JitRegion, notes: bytes) -> None:
        self.code, self.notes = range(region.start, region.start + region.size), bytearray(notes)
        self._region = region

    def step(self, state: MachineState, after_call: bool) -> dict[int, int]:
        region, fp = self._region, state.get(native.FP)
        first = (fp if region.is_from_fp else state.get(native.SP)) + region.return_slot
        for slot in range(first, first + 8 * region.words, 8):
            pc = state.read_word(slot) & ADDRESS_MASK
            if 0 <= pc - region.callers_start < region.callers_size:
                if region.fp_offset or fp == slot - 8:
                    fp = state.read_word(slot + (region.fp_offset or -8))
                return {native.PC: pc, native.SP: slot + region.sp_offset, native.FP: fp}
        raise CutError(Cut.NO_UNWIND_INFO)
