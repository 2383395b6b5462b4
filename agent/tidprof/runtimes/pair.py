"""Reads two runtimes in one process, such as CPython and the SpiderMonkey that it has loaded."""

import dataclasses

from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.kernel.records import RawSample
from tidprof.profile.model import Frame
from tidprof.runtimes.reader import Capture, Named, Reader, Stepper, ThreadId


class ReaderPair(Reader):
    """Asks both readers, and gives each its own notes."""

    def __init__(self, first: Reader, second: Reader) -> None:
        self._first, self._second = first, second
        self.description = f"{first.description} and {second.description}"
        self.advice_on_inlining = first.advice_on_inlining or second.advice_on_inlining

    def refresh(self, now_ns: int) -> None:
        self._first.refresh(now_ns)
        self._second.refresh(now_ns)
        self.version = self._first.version + self._second.version

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        first = self._first.name(capture, index, frame)
        if first.frames != (frame,):
            return first
        other = _for_second(capture)
        second = self._second.name(other, index, frame)
        _take_flags(capture, other)
        return Named(second.frames, first.is_lasting and second.is_lasting)

    def key_of(self, capture: Capture, index: int) -> int:
        key = self._second.key_of(_for_second(capture), index)
        is_address = key == capture.words[index * WORDS_PER_FRAME]
        return self._first.key_of(capture, index) if is_address else key

    def arrange(self, capture: Capture) -> None:
        self._first.arrange(capture)
        other = _for_second(capture)
        self._second.arrange(other)
        _take_flags(capture, other)
        # Beyond the end of a cut walk, nothing tells how the two runtimes' frames take turns.
        for index in [index for index in capture.callees if index >= len(capture.ids)]:
            if capture.cut:
                del capture.callees[index]

    def cause_of_wait(self, capture: Capture) -> Frame | None:
        first = self._first.cause_of_wait(capture)
        return first or self._second.cause_of_wait(_for_second(capture))

    def leaf_has_frame(self, sample: RawSample) -> bool:
        return self._first.leaf_has_frame(sample) or self._second.leaf_has_frame(_second(sample))

    def thread_name(self, thread: ThreadId) -> bytes | None:
        name = self._first.thread_name(thread)
        return self._second.thread_name(thread) if name is None else name

    def learn_from(self, dropped: RawSample) -> None:
        self._first.learn_from(dropped)
        self._second.learn_from(_second(dropped))

    def stepper(self, sample: RawSample) -> Stepper | None:
        return self._first.stepper(sample)

    def count_sound_frames(self, sample: RawSample) -> int | None:
        return self._first.count_sound_frames(sample)


def _second(sample: RawSample) -> RawSample:
    return sample._replace(notes=sample.second_notes)


def _for_second(capture: Capture) -> Capture:
    """It shares its lists of frames with the original."""
    return dataclasses.replace(capture, notes=capture.second_notes)


def _take_flags(capture: Capture, other: Capture) -> None:
    capture.fell_short, capture.is_lasting = other.fell_short, other.is_lasting
