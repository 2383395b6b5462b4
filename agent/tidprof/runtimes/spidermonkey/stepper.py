"""Crosses the frames of SpiderMonkey 102 on x86-64, where Ion's code keeps no frame pointer.

A frame starts at its return address. Above that is a descriptor, with the sizes that lead to the
start of the caller's (jit/JitFrames.h). Nothing leads to the innermost frame in that way, so it is
taken from BPF's notes. WebAssembly has frame pointers (wasm/WasmFrameIter.cpp).
"""

from tidprof.arch import native
from tidprof.arch.machine_state import MachineState
from tidprof.process.mappings import MappingTable
from tidprof.profile.cuts import Cut, CutError
from tidprof.runtimes.reader import Stepper
from tidprof.runtimes.spidermonkey.layout import Role
from tidprof.runtimes.spidermonkey.notes import Notes, note_on_stub

# FrameType, in jit/JSJitFrameIter.h.
_BASELINE, _BASELINE_STUB, _FROM_NATIVE, _FROM_WASM, _LAST_TYPE = 1, 2, 3, 8, 9
_SCRIPT_HEADER_WORDS = 4
_LARGEST_DESCRIPTOR = 1 << 26
# generateEnterJIT in jit/x64/Trampoline-x64.cpp pushes rbp, five other registers and a pointer.
_ENTRY_BYTES = 56
# GenerateInterpEntry in wasm/WasmStubs.cpp pushes six registers, rbp second to last, and two words.
_WASM_ENTRY_BYTES, _WASM_ENTRY_FP = 64, 24
# In a frame pointer: this is where WebAssembly was left, or where Ion's code called it.
_WASM_TAG = 1
# How far above the stack pointer a stub's frame, or the innermost script's, may start.
_SMALL_FRAME, _LARGEST_FRAME = 256, 1 << 14
_WASM_ROLES = (Role.WASM_BASELINE, Role.WASM_ION)
_ENTERING, _AFTER_PUSH = (b"\x55\x48", native.RETURN), (b"\x48\x89\xe5", b"\x48\x8b\xec")


class _GeneratedCode:
    def __init__(self, mappings: MappingTable) -> None:
        self._find = mappings.find

    def __contains__(self, address: object) -> bool:
        mapping = self._find(address) if isinstance(address, int) else None
        return mapping is not None and mapping.is_anonymous


class SizedFrames(Stepper):
    """Takes the steps of one sample."""

    def __init__(self, all_notes: bytes, notes: Notes, mappings: MappingTable, leaf: bytes) -> None:
        """`leaf` is the code from the sample's pc on."""
        self.code, self.notes = _GeneratedCode(mappings), bytearray(all_notes)
        self._notes, self._leaf, self._mappings = notes, leaf, mappings
        # The stack pointer that the last step led to, and what kind of frame it had just left.
        self._sp, self._callee = 0, ""
        self._is_stub = False

    def step(self, state: MachineState, after_call: bool) -> dict[int, int]:
        sp, address = state.get(native.SP), state.get(native.PC) - after_call
        callee, self._is_stub = self._callee if sp == self._sp else "", True
        if callee == "script":
            registers = self._by_descriptor(state, sp - 8)
        elif callee == "wasm":
            registers = self._from_wasm(state, sp, state.get(native.FP))
        else:
            registers = self._innermost(state, address, sp, after_call)
        if self._is_stub:
            self.notes += note_on_stub(registers[native.SP] - 16, address)
        return registers

    def _by_descriptor(self, state: MachineState, callee: int) -> dict[int, int]:
        kind, start = self._described(state, callee)
        self._is_stub = kind > _BASELINE
        if kind == _FROM_NATIVE:
            return self._to_native(state, start + _ENTRY_BYTES, start + _ENTRY_BYTES - 8)
        if kind == _FROM_WASM:
            return self._leave_wasm(state, start)
        return self._leave(state, start)

    def _from_wasm(self, state: MachineState, sp: int, fp: int) -> dict[int, int]:
        """The caller of a WebAssembly frame is known by the frame pointer that it left."""
        if fp:
            # The entry from JavaScript points it at its return address.
            self._is_stub = state.read_word(fp) in self.code
            return self._leave(state, fp) if self._is_stub else self._leave_wasm(state, fp)
        # The entry from C++ aligns the stack, and then pushes the pointer that it had before.
        for slot in range(sp, sp + _SMALL_FRAME, 8):
            if (before := state.read_word(slot)) - slot in (8, 16):
                return self._to_native(state, before + _WASM_ENTRY_BYTES, before + _WASM_ENTRY_FP)
        raise CutError(Cut.NO_UNWIND_INFO)

    def _innermost(self, state: MachineState, pc: int, sp: int, after_call: bool) -> dict[int, int]:
        notes, fp, self._is_stub = self._notes, state.get(native.FP), False
        if (note := notes.on_frame(fp, pc)) and note.role in _WASM_ROLES:
            return (
                self._leave_wasm(state, fp) if after_call else self._leave_wasm_leaf(state, sp, fp)
            )
        if starts := [start + 8 for start in notes.script_frames_at(pc, sp - 8)]:
            return self._leave(state, min(starts))
        self._is_stub = True
        if not after_call:
            # An inline cache has no frame of its own until it calls.
            for slot in (sp, sp + 8):
                note = notes.on_frame(fp, state.read_word(slot) - 1)
                if note and note.role >= Role.BASELINE_INTERPRETER:
                    return self._caller(state, slot, fp, "")
        for start in notes.exits:
            if start - _WASM_TAG == fp:
                return self._leave_wasm(state, fp)
            if after_call and 0 <= start - sp < _LARGEST_FRAME and not start & _WASM_TAG:
                # A stub that calls a native function puts no true return address in that frame.
                is_from_stub = self._described(state, start)[0] == _BASELINE_STUB
                return (self._by_descriptor if is_from_stub else self._leave)(state, start)
        return self._leave(state, self._start_of_stub(state, sp, fp))

    def _start_of_stub(self, state: MachineState, sp: int, fp: int) -> int:
        """Only what a stub has pushed lies between the top of the stack and its descriptor."""
        for start in range(sp, sp + _SMALL_FRAME, 8):
            descriptor = state.read_word(start + 8)
            if state.read_word(start) in self.code and _is_descriptor(descriptor):
                kind, caller = self._described(state, start)
                # Baseline's stubs keep the frame pointer, or have just saved it.
                is_in_stub = fp == start - 16 and state.read_word(fp) == caller - 8
                if start == sp or (kind == _BASELINE and (is_in_stub or fp == caller - 8)):
                    return start
                if descriptor >> 4 & 7 == _SCRIPT_HEADER_WORDS and fp in (start - 8, caller - 16):
                    return start
                break
        raise CutError(Cut.NO_UNWIND_INFO)

    def _described(self, state: MachineState, start: int) -> tuple[int, int]:
        """The kind of a frame's caller, and where that one's frame starts."""
        descriptor = state.read_word(start + 8)
        if not _is_descriptor(descriptor):
            raise CutError(Cut.NO_UNWIND_INFO)
        return descriptor & 15, start + 8 * (descriptor >> 4 & 7) + (descriptor >> 8)

    def _leave(self, state: MachineState, start: int) -> dict[int, int]:
        _, caller = self._described(state, start)
        return self._caller(state, start, caller - 8, "script")

    def _leave_wasm(self, state: MachineState, fp: int) -> dict[int, int]:
        return self._return_from_wasm(state, fp + 8, state.read_word(fp))

    def _return_from_wasm(self, state: MachineState, slot: int, fp: int) -> dict[int, int]:
        """For a direct call, Ion's code builds a frame that returns to where it has its records."""
        if fp & _WASM_TAG:
            return self._leave(state, fp - _WASM_TAG)
        return self._caller(state, slot, fp, "wasm")

    def _leave_wasm_leaf(self, state: MachineState, sp: int, fp: int) -> dict[int, int]:
        if self._leaf.startswith(_ENTERING):
            return self._return_from_wasm(state, sp, fp)
        return self._leave_wasm(state, sp if self._leaf.startswith(_AFTER_PUSH) else fp)

    def _caller(self, state: MachineState, slot: int, fp: int, callee: str) -> dict[int, int]:
        pc = state.read_word(slot)
        if pc not in self.code or slot < state.get(native.SP):
            raise CutError(Cut.NO_UNWIND_INFO)
        self._sp, self._callee = slot + 8, callee
        return {native.PC: pc, native.SP: slot + 8, native.FP: fp}

    def _to_native(self, state: MachineState, slot: int, fp_slot: int) -> dict[int, int]:
        pc = state.read_word(slot)
        if pc in self.code or self._mappings.find(pc) is None:
            raise CutError(Cut.NO_UNWIND_INFO)
        return {native.PC: pc, native.SP: slot + 8, native.FP: state.read_word(fp_slot)}


def _is_descriptor(word: int) -> bool:
    has_sizes = word >> 4 & 7 >= 2 and not word >> 8 & 7
    return word < _LARGEST_DESCRIPTOR and has_sizes and word & 15 <= _LAST_TYPE
