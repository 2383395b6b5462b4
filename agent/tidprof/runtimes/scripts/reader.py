"""The part of a reader that turns BPF's notes on a script's frames into frames."""

from typing import Any, Protocol, cast

from tidprof.kernel.records import RawSample
from tidprof.profile.frame_pool import FrameId
from tidprof.profile.model import CodeKind, Frame, Module
from tidprof.runtimes.reader import Capture, Host, Reader
from tidprof.runtimes.scripts import notes
from tidprof.runtimes.scripts.functions import Functions
from tidprof.runtimes.scripts.notes import UNKNOWN_POSITION, Position

# Stands for the native frames between a script's, beyond the end of a walk that was cut.
GAP_FRAME = Frame("[unwalked frames]", CodeKind.NATIVE, Module("[unknown]"), named=False)
_ASK_AGAIN_AFTER_NS = 1_000_000_000


class Layout(Protocol):
    """A runtime's ctypes struct for BPF."""

    names_round: Any

    def __buffer__(self, flags: int, /) -> memoryview: ...


class ScriptReader(Reader):
    """Learns the functions that BPF describes, and asks again for those that it lacks."""

    # Its name among a profile's sources.
    source: str
    # Stands for frames that could not be named.
    unknown_frame: Frame

    def __init__(self, host: Host, layout: Layout, functions: Functions[Any]) -> None:
        self.layout = bytes(layout)
        self._host, self._layout, self._functions = host, layout, functions
        # BPF describes each piece of code once, so it must be asked again if that was lost.
        self._lacks_code = False
        self._asked_at = self._turns = 0
        # The notes that were looked at last, and what is left of them without the descriptions.
        self._last_notes = self._last_frame_notes = b""

    def refresh(self, now_ns: int) -> None:
        is_wanted = self._lacks_code or self._turns != self._functions.turns
        if is_wanted and now_ns - self._asked_at > _ASK_AGAIN_AFTER_NS:
            self._lacks_code, self._asked_at, self._turns = False, now_ns, self._functions.turns
            self._layout.names_round = now_ns
            self.layout = bytes(self._layout)

    def learn_from(self, dropped: RawSample) -> None:
        self._frame_notes(dropped.notes)

    def _frame_notes(self, all_notes: bytes) -> bytes:
        """Takes in the descriptions of code, and returns the other notes."""
        if all_notes is not self._last_notes:
            self._last_frame_notes, descriptions = notes.split_off_descriptions(all_notes)
            self._last_notes = all_notes
            for description in descriptions:
                self._functions.learn(description)
                self._host.findings.sources.add(self.source)
        return self._last_frame_notes

    def _is_in_runtime(self, address: int) -> bool:
        address -= self._host.bias
        return self._host.module.elf.holds_code(address, address + 1)

    def _ids_of(self, capture: Capture, positions: list[Position]) -> list[FrameId]:
        known = list(map(capture.table.get, positions))
        if all(known):
            return cast("list[FrameId]", known)
        return [
            frame_id
            for position, each in zip(positions, known, strict=True)
            if (frame_id := each or self._id_of(capture, position))
        ]

    def _id_of(self, capture: Capture, position: Position) -> FrameId:
        """Empty for a frame that is left out."""
        table = capture.table
        if (known := table.find(position)) is not None:
            return known
        place = notes.split_position(self._frame_notes(capture.notes), position)
        frames = self._functions.frames_at(*place)
        if frames is None:
            capture.fell_short = True
            self._lacks_code |= position != UNKNOWN_POSITION
            return table.id_of(self.unknown_frame)
        return table.put(position, table.pool.id_of(frames) if frames else b"")

    @staticmethod
    def _put_run(capture: Capture, index: int, run: list[FrameId]) -> None:
        """A run of frames goes just below the call of the interpreter's loop that runs it."""
        is_beyond_walk = index >= len(capture.ids)
        capture.put_below(index, [capture.table.id_of(GAP_FRAME), *run] if is_beyond_walk else run)
