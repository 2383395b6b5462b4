"""Holds the records of threads that are still running, but whose names cannot be read just now.

A collector may be moving the name, or the runtime may have yet to list the thread.
"""

from collections.abc import Callable, Iterable

from tidprof.kernel.records import ClockReading, Identity, RawSample, Records, WaitReport
from tidprof.pipeline.batch import PackedSample

# A thread's id, and the time of one of its samples.
_SampleKey = tuple[int, int]


class Postponed:
    """Readings and waits stay as they came. A sample is held only once it has been walked and
    named, since its code may not last.
    """

    def __init__(self) -> None:
        self._readings: list[ClockReading] = []
        self._waits: list[WaitReport] = []
        self._undecided: dict[_SampleKey, Identity] = {}
        # Until each has come out of its resolver.
        self._decided: dict[_SampleKey, Identity] = {}
        self._finished: list[PackedSample] = []

    @property
    def times(self) -> list[int]:
        """Those of all the records that are held."""
        records: list[ClockReading | WaitReport] = [*self._readings, *self._waits]
        return [record.time for record in records] + [time for _, time in self._undecided]

    @property
    def holds_stacks(self) -> bool:
        return bool(self._finished)

    def add(self, record: RawSample | ClockReading | WaitReport) -> None:
        if isinstance(record, RawSample):
            self._undecided[record.identity.thread.tid, record.time] = record.identity
        elif isinstance(record, ClockReading):
            self._readings.append(record)
        else:
            self._waits.append(record)

    def rejoin(self, later: Records) -> Records:
        """Hands back the readings and the waits, in front of these."""
        joined = Records(later.samples, self._readings + later.clocks, self._waits + later.waits)
        self._readings, self._waits = [], []
        return joined

    def give_up(self) -> None:
        self._readings, self._waits = [], []
        self.decide_samples(lambda identity, _: identity._replace(targets=0))

    def decide_samples(self, decide: Callable[[Identity, int], Identity | None]) -> None:
        """`decide` also gets a sample's time, and returns None for one that must wait longer."""
        for key, identity in list(self._undecided.items()):
            if (decided := decide(identity, key[1])) is not None:
                self._decided[key] = decided
                del self._undecided[key]

    def let_through(self, finished: Iterable[PackedSample]) -> Iterable[PackedSample]:
        """Those of these, and of the ones held earlier, that a target is known to want."""
        if not (self._undecided or self._decided):
            return finished
        arrived, self._finished, wanted = [*self._finished, *finished], [], []
        for sample in arrived:
            key = sample.thread.tid, sample.time
            if key in self._undecided:
                self._finished.append(sample)
            elif (identity := self._decided.pop(key, None)) is None:
                wanted.append(sample)
            elif identity.targets:
                wanted.append(sample._replace(thread=identity.thread, targets=identity.targets))
        return wanted
