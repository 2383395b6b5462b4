"""Address ranges in bulk.

`Entries` has one column per range. Its first rows are START, END and ORDER, which grows in
the order of publication. Each source adds rows of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Entries = NDArray[np.int64]
Entry = Sequence[int]
START, END, ORDER = 0, 1, 2

# No user address reaches this, even with five-level paging.
ADDRESS_LIMIT = 1 << 57
# No runtime's single piece of code comes near this. A corrupt size would hide all its neighbours.
MAX_CODE_BYTES = 1 << 30
EVERYTHING: Entries = np.array([[0], [ADDRESS_LIMIT]], np.int64)


def is_code_range(start: int, size: int) -> bool:
    return 0 < size <= MAX_CODE_BYTES and 0 < start <= ADDRESS_LIMIT - size


def as_entries(entries: Sequence[Entry], fields: int) -> Entries:
    return np.array(entries, np.int64).reshape(-1, fields).T


class Cover(NamedTuple):
    """The union of at least one range, as sorted ranges that do not overlap."""

    starts: Entries
    ends: Entries

    @classmethod
    def of(cls, entries: Entries) -> "Cover":
        by_start = entries[START].argsort()
        starts, reach = entries[START, by_start], np.maximum.accumulate(entries[END, by_start])
        gaps = np.flatnonzero(starts[1:] >= reach[:-1])
        return cls(starts[np.append(0, gaps + 1)], reach[np.append(gaps, -1)])

    def touches(self, starts: Entries, ends: Entries) -> NDArray[np.bool_]:
        """Tell which of the given ranges share an address with this."""
        return self.ends.searchsorted(starts, "right") < self.starts.searchsorted(ends, "left")

    def coarsened(self, count: int) -> "Cover":
        """Close the smallest gaps until at most `count` ranges are left."""
        if len(self.starts) <= count:
            return self
        widths = self.starts[1:] - self.ends[:-1]
        gaps = np.sort(widths.argpartition(1 - count)[1 - count :])
        return Cover(self.starts[np.append(0, gaps + 1)], self.ends[np.append(gaps, -1)])


def survivors(entries: Entries, cover: Cover) -> Entries:
    """Return the entries that no later one overlaps, sorted by address."""
    count = entries.shape[1]
    if len(cover.starts) < count:
        group = cover.starts.searchsorted(entries[START], "right") - 1
        crowded = np.flatnonzero(np.bincount(group)[group] > 1)
        alive = np.ones(count, np.bool_)
        alive[crowded] = _stay_on_top(entries[:2, crowded])
        entries = entries.compress(alive, axis=1)
    ordered: Entries = entries.take(entries[START].argsort(), axis=1)
    return ordered


def _stay_on_top(entries: Entries) -> NDArray[np.bool_]:
    """Paint the ranges in order, and tell which ones are still whole."""
    edges, places = np.unique(entries.T.ravel(), return_inverse=True)
    painter = np.zeros(len(edges), np.int32)
    bounds = iter(places.tolist())
    for index, (low, high) in enumerate(zip(bounds, bounds, strict=True)):
        painter[low:high] = index
    # Two places lie in one stretch of paint if they have the same number here.
    stretch = np.cumsum(np.append(False, painter[1:] != painter[:-1]))
    first, last = places[0::2], places[1::2] - 1
    whole: NDArray[np.bool_] = painter[first] == np.arange(len(first))
    whole &= stretch[first] == stretch[last]
    return whole


def covering(entries: Entries, start: int, end: int) -> Entries:
    """Return the entries that share an address with the given range."""
    return entries.compress((entries[START] < end) & (entries[END] > start), axis=1)
