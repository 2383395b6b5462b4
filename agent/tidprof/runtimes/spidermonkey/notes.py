"""Finds what BPF noted of the frames of generated code in one sample."""

import struct
from typing import NamedTuple

from tidprof.kernel.hashing import mix, runtime_key
from tidprof.runtimes.scripts.notes import KINDS, NOTE, NoteKind
from tidprof.runtimes.spidermonkey.layout import OwnNote, Role

# In bytes of code, from the start of a call of a native function to its end.
LONGEST_NATIVE_CALL = 1024
_PLACE = struct.Struct("<IH")
_PLACE_AT = 8
_TWO_NOTES = struct.Struct("<Q4xHBxQi4x")


class FrameNote(NamedTuple):
    """What runs in one frame."""

    key: int
    # Of the address in the frame's code.
    low_bits: int
    role: int
    fingerprint: int
    place: int
    # Of the note, among the bytes.
    at: int


def stub_key(address: int) -> int:
    """For a frame that the agent has found to be a stub's."""
    return runtime_key(mix(address, Role.STUB))


def note_on_stub(fp: int, address: int) -> bytes:
    key = stub_key(address)
    place = _PLACE.pack(fp & 0xFFFFFFFF, address & 0xFFFF) + bytes((Role.STUB, OwnNote.FRAME))
    return key.to_bytes(8, "little") + place + NOTE.pack(0, 0, 0, 0, OwnNote.FUNCTION)


class Notes:
    """One sample's notes, without the descriptions. Only what is asked for is parsed."""

    __slots__ = ("_end", "data")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._end = (data[KINDS].find(NoteKind.END) + 1) * NOTE.size or len(data)

    @property
    def of_interpreter(self) -> bytes:
        return self.data[: self._end]

    @property
    def exits(self) -> list[int]:
        """Where each activation last left generated code. The innermost's may be out of date."""
        notes = NOTE.iter_unpack(self.of_interpreter)
        return [subject for subject, *_, kind in notes if kind == OwnNote.EXIT and subject]

    def with_key(self, key: int) -> FrameNote | None:
        return self._frame_at(self.data.find(key.to_bytes(8, "little"), self._end))

    def on_frame(self, fp: int, address: int) -> FrameNote | None:
        """A later note replaces an earlier one: what seemed a stub may prove to be WebAssembly."""
        place = _PLACE.pack(fp & 0xFFFFFFFF, address & 0xFFFF)
        return self._frame_at(self.data.rfind(place, self._end) - _PLACE_AT)

    def on_caller_of_native(self, fp: int, address: int) -> FrameNote | None:
        """Native code leaves no link that a scan could find, so the note is of another address.

        That is the made-up one with which generated code has announced the call, just before it.
        """
        at, wanted = self._end, _PLACE.pack(fp & 0xFFFFFFFF, 0)[:4]
        while (at := self.data.find(wanted, at + 1)) >= 0:
            if (note := self._frame_at(at - _PLACE_AT)) is None:
                continue
            is_near = address - note.low_bits & 0xFFFF < LONGEST_NATIVE_CALL
            if note.place == 1 if note.role == Role.STUB else is_near:
                return note
        return None

    def script_frames_at(self, address: int, lowest: int) -> list[int]:
        """The frame pointers, from `lowest` on, of scripts' frames that may be at an address."""
        return [
            lowest + height
            for _, fp, low_bits, role, kind in NOTE.iter_unpack(self.data[self._end :])
            if kind == OwnNote.FRAME
            and low_bits == address & 0xFFFF
            and Role.STUB < role < Role.WASM_BASELINE
            and (height := fp - lowest & 0xFFFFFFFF) < 1 << 31
        ]

    def slots_of(self, frame: FrameNote) -> dict[int, int]:
        """By offset from the frame pointer, the script of the function there, if it was one."""
        slots = {}
        for script, offset, _, _, kind in NOTE.iter_unpack(self.data[frame.at + _TWO_NOTES.size :]):
            if kind != OwnNote.SLOT:
                break
            slots[offset] = script
        return slots

    def _frame_at(self, at: int) -> FrameNote | None:
        is_whole = self._end <= at <= len(self.data) - _TWO_NOTES.size and not at % NOTE.size
        if not is_whole or self.data[at + NOTE.size - 1] != OwnNote.FRAME:
            return None
        return tuple.__new__(FrameNote, (*_TWO_NOTES.unpack_from(self.data, at), at))
