"""The numbers of the status page's charts. `viewer/assets/chart.js` draws them."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidprof.formats.numbering import Numbering
from tidprof.profile.frame_pool import Memo
from tidprof.profile.model import ContainerName
from tidprof.service.config.quantities import SECOND
from tidprof.service.history.chunk_files import MILLISECOND
from tidprof.service.history.usage import OTHERS, Label, Usage
from tidprof.service.http.pages.links import profile_address, times
from tidprof.service.target_slots import Group
from tidprof.targets.container_choice import ANY_CONTAINER, ContainerChoice
from tidprof.viewer.assembly import packed

# About one for every two pixels.
_MAX_SLICES = 600
# Those with the most time get a lane, and so do those with the highest bursts.
_BUSIEST_NAMES, _MAX_NAMES = 7, 12
# Of a core. A name that never reached it is not worth a lane beside busier ones.
_LEAST_PEAK = 0.002

Numbers: TypeAlias = NDArray[np.float64]
Indexes: TypeAlias = NDArray[np.intp]


class Measured(NamedTuple):
    """One interval of the history."""

    start: int
    end: int
    usage: dict[Group, Usage]


class _Slices:
    """Cuts the time into equal slices, each of which holds whole intervals."""

    def __init__(self, intervals: list[Measured], resolution_ns: int) -> None:
        starts, ends = (np.array([each[part] for each in intervals]) for part in (0, 1))
        # Chunks are longer than the resolution after a stall, or if that has been changed.
        step = resolution_ns // MILLISECOND * MILLISECOND
        unit = step * -(-int((ends - starts).max()) // step)
        self.length = unit * -(-int(ends.max() - starts[0]) // (unit * _MAX_SLICES))
        self.start = int(starts[0]) // self.length * self.length
        self.count = -(-(int(ends.max()) - self.start) // self.length)
        self.of_interval = (starts + (ends - starts) // 2 - self.start) // self.length
        self.seconds = (ends - starts) / SECOND
        self.held = np.bincount(self.of_interval, self.seconds, self.count)

    def mean_and_peak(self, seconds: Numbers) -> tuple[Numbers, Numbers]:
        """In cores, given the CPU seconds in each interval."""
        mean = np.bincount(self.of_interval, seconds, self.count) / np.maximum(self.held, 1e-9)
        peak = np.zeros(self.count)
        np.maximum.at(peak, self.of_interval, self.loads(seconds))
        return mean, np.maximum(peak, mean)

    def loads(self, seconds: Numbers, intervals: Indexes | slice = slice(None)) -> Numbers:
        """Accounting is read a little late, which would make a burst of a brief interval."""
        return np.asarray(seconds / np.maximum(self.seconds[intervals], 1))


def chart_data(
    intervals: list[Measured],
    targets: Iterable[str],
    resolution_ns: int,
    containers: ContainerChoice = ANY_CONTAINER,
) -> dict[str, object]:
    """The intervals are in order, and there is at least one."""
    slices = _Slices(intervals, resolution_ns)
    by_target: dict[str, list[tuple[int, Usage]]] = {name: [] for name in targets}
    for index, interval in enumerate(intervals):
        for group, usage in interval.usage.items():
            for name in group:
                if name in by_target:
                    by_target[name].append((index, usage))
    period = times((intervals[0].start, intervals[-1].end))
    narrowing = containers._asdict()
    columns: list[Numbers] = []
    charts = []
    for name, usages in by_target.items():
        lanes = []
        for text, thread, seconds in _lanes(usages, slices, containers):
            columns += slices.mean_and_peak(seconds)
            address = profile_address(
                {"target": name, **narrowing, "thread": thread or "", **period}
            )
            link = "" if thread is None else address
            lanes.append({"label": text, "link": link, "seconds": float(seconds.sum())})
        charts.append({"name": name, "lanes": lanes})
    # Finer figures could not be seen, and would not compress.
    values = np.round(np.concatenate([*columns, np.zeros(0)]), 4).astype(np.float32)
    return {
        "startMs": slices.start // MILLISECOND,
        "sliceMs": slices.length // MILLISECOND,
        "held": (slices.held > 0).astype(int).tolist(),
        "targets": charts,
        "values": packed("f", values.tobytes()),
    }


def _lanes(
    usages: list[tuple[int, Usage]], slices: _Slices, containers: ContainerChoice
) -> list[tuple[str, str | None, Numbers]]:
    """Each one's label, its value for `thread=` if it has one, and its seconds by interval."""
    numbers = Numbering[Label]()
    # Namesakes in several containers share a lane.
    number_of = Memo[Label, int](
        lambda label: numbers[label[:2]] if containers.accepts(ContainerName(*label[2:])) else -1
    )
    numbers_of = Memo[tuple[Label, ...], list[int]](lambda labels: [number_of[x] for x in labels])
    names = np.fromiter(chain.from_iterable(numbers_of[each.labels] for _, each in usages), np.intp)
    counts = [len(each.labels) for _, each in usages]
    intervals = np.repeat(np.array([index for index, _ in usages], np.intp), counts)
    seconds = np.frombuffer(b"".join(each.seconds for _, each in usages), np.float32).astype(float)
    is_chosen = names >= 0
    names, intervals, seconds = names[is_chosen], intervals[is_chosen], seconds[is_chosen]

    def by_interval(chosen: NDArray[np.bool_] | slice) -> Numbers:
        return np.asarray(
            np.bincount(intervals[chosen], seconds[chosen], len(slices.seconds)), float
        )

    labels = list(numbers)
    totals, peaks = np.bincount(names, seconds, len(labels)), np.zeros(len(labels))
    np.maximum.at(peaks, names, slices.loads(seconds, intervals))
    by_total, by_peak = (
        [n for n in np.argsort(-each).tolist() if labels[n] != OTHERS and peaks[n] >= _LEAST_PEAK]
        for each in (totals, peaks)
    )
    shown = set(list(dict.fromkeys(by_total[:_BUSIEST_NAMES] + by_peak))[:_MAX_NAMES])
    has_one_process = len({labels[number][0] for number in shown}) == 1
    lanes: list[tuple[str, str | None, Numbers]] = [("all threads", "", by_interval(slice(None)))]
    for number in (each for each in by_total if each in shown):
        process, thread = labels[number]
        text = thread if has_one_process or process == thread else f"{process}: {thread}"
        lanes.append((text, thread, by_interval(names == number)))
    if len(shown) < len(labels):
        lanes.append(("other threads", None, by_interval(~np.isin(names, list(shown)))))
    return lanes
