"""How much CPU time each name of a thread had in a chunk: all that the status page's chart needs.

As a helper process, it reads that from chunk files. It decodes only their accounting, which takes a
hundredth of the time that their stacks would.
"""

import json
import os
import pickle
import sys
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.formats.pprof.schema import EXTRAS_PREFIX
from tidprof.formats.unpacking import unpack
from tidprof.profile.model import Thread
from tidprof.profile.text import printable
from tidprof.service.names import Naming, names_of

# A process's label and a thread's, and perhaps a container's three, as in the metrics.
Label = tuple[str, ...]
# Stands for all but the busiest names of a chunk. Each container has its own, after these two.
OTHERS: Label = ("", "")
_MAX_LABELS = 16
_SHARED_LABELS = 1024


class Usage(NamedTuple):
    """A day of these takes about 2 MB for each target."""

    labels: tuple[Label, ...]
    # A 32-bit float for each.
    seconds: bytes


class UsageMeter:
    """Adds the accounting of threads up by their labels."""

    def __init__(self, naming: Naming) -> None:
        self.naming = naming
        self._label_of: Callable[[Thread], Label] = lru_cache(4 * _SHARED_LABELS)(naming.labels)

    def measure(self, accounted_ns: Iterable[tuple[Thread, int]]) -> Usage:
        totals: Counter[Label] = Counter()
        for thread, nanoseconds in accounted_ns:
            totals[self._label_of(names_of(thread))] += nanoseconds
        ranked = (+totals).most_common()
        kept = Counter(dict(ranked[:_MAX_LABELS]))
        for label, nanoseconds in ranked[_MAX_LABELS:]:
            kept[OTHERS + label[2:]] += nanoseconds
        labels = sorted(kept)
        return usage_of(labels, (kept[label] / 1e9 for label in labels))


def usage_of(labels: Iterable[Label], seconds: Iterable[float]) -> Usage:
    return Usage(_shared(tuple(labels)), array("f", seconds).tobytes())


@lru_cache(_SHARED_LABELS)
def _shared(labels: tuple[Label, ...]) -> tuple[Label, ...]:
    """Most chunks of a target have the same names, and then hold one copy of them."""
    return tuple(tuple(map(sys.intern, label)) for label in labels)


def _accounting_in(chunk: bytes | str) -> Iterator[tuple[Thread, int]]:
    data = unpack(Path(chunk).read_bytes() if isinstance(chunk, str) else chunk)
    comment = data[data.rindex(EXTRAS_PREFIX.encode() + b'{"version"') :].decode("latin-1")

    def value_of(key: str) -> list[list[object]]:
        start = comment.find(f'"{key}":')
        return [] if start < 0 else json.JSONDecoder().raw_decode(comment, start + len(key) + 3)[0]

    details = iter(value_of("accounted_details"))
    for _, _, *names, nanoseconds in value_of("accounted"):
        texts = (printable(str(each)) for each in (*names, *next(details, ())))
        yield Thread(0, 0, *texts), int(str(nanoseconds))


def _read(meter: UsageMeter, chunk: bytes | str) -> Usage | None:
    """None for a chunk that is damaged, has expired or is another tool's."""
    try:
        return meter.measure(_accounting_in(chunk))
    except (OSError, TidprofError, ValueError, TypeError):
        return None


def main() -> None:
    os.nice(5)
    naming, chunks = pickle.load(sys.stdin.buffer)
    meter = UsageMeter(naming)
    pickle.dump([_read(meter, chunk) for chunk in chunks], sys.stdout.buffer)
