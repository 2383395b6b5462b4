"""Keeps a `Usage` for every chunk of the history, so that charting a day reads no file.

New chunks bring theirs. Those of older ones come from a cache file, or else from the chunks.
"""

import contextlib
import gzip
import json
import os
import pickle
import threading
import zlib
from array import array
from collections.abc import Callable

from tidprof.service.history import usage
from tidprof.service.history.chunk_files import open_private
from tidprof.service.history.store import Interval, Store
from tidprof.service.history.usage import Usage, UsageMeter, usage_of
from tidprof.service.names import Naming
from tidprof.service.target_slots import WAITS, Group
from tidprof.support.helper_process import Helper

CACHE_NAME = "usage-cache.json.gz"
# About a second's work, after which the chart has that much more.
_CHUNKS_AT_ONCE = 1000

_Missing = list[tuple[Interval, Group]]


def has_usage(group: Group) -> bool:
    """Waits have no CPU time, and the chunks of no target have only problems."""
    return bool(group) and WAITS not in group


class UsageIndex:
    """Fills in what the store's intervals lack, in a thread of its own."""

    def __init__(self, store: Store, report: Callable[[str, str], None]) -> None:
        """`report` takes the kind of a problem, and a note."""
        self.meter = UsageMeter(Naming())
        # Set while no chunk is waiting to be read.
        self.is_complete = threading.Event()
        self._store, self._report = store, report
        directory = store.settings.directory
        self._cache = directory and os.path.join(directory, CACHE_NAME)
        self._filling, self._saving = threading.Lock(), threading.Lock()
        self._has_begun = False

    def use(self, naming: Naming) -> None:
        """Call it at the start and at each reload. Other labels mean reading all chunks again."""
        if self._has_begun and naming == self.meter.naming:
            return
        self.meter, self._has_begun = UsageMeter(naming), True
        self.is_complete.clear()
        threading.Thread(target=self._fill, args=(self.meter,), name="usage", daemon=True).start()

    def save(self) -> None:
        """The cache only saves time, so a failure to write it costs nothing else."""
        if not (self._cache and self.is_complete.is_set()):
            return
        partial = f"{self._cache}.partial"
        with self._saving:
            try:
                with (
                    open(partial, "wb", opener=open_private) as file,
                    gzip.open(file, "wt", 1) as lines,
                ):
                    print(self._heading(), file=lines)
                    for interval in self._store.everything():
                        for group in interval.usage.keys() & interval.sizes.keys():
                            labels, seconds = interval.usage[group]
                            numbers = [round(each, 4) for each in array("f", seconds)]
                            print(json.dumps([_key(interval, group), labels, numbers]), file=lines)
                os.rename(partial, self._cache)
            except OSError:
                with contextlib.suppress(OSError):
                    os.unlink(partial)

    def _fill(self, meter: UsageMeter) -> None:
        with self._filling:
            intervals = self._store.everything()[::-1]
            missing = [
                (each, group) for each in intervals for group in each.sizes if has_usage(group)
            ]
            missing = self._take_from_cache(missing)
            for start in range(0, len(missing), _CHUNKS_AT_ONCE):
                if meter is not self.meter:
                    return
                self._read_chunks(missing[start : start + _CHUNKS_AT_ONCE], meter.naming)
            if meter is self.meter:
                self.is_complete.set()
            if missing:
                self.save()

    def _take_from_cache(self, missing: _Missing) -> _Missing:
        """Returns what is still missing."""
        by_key = {_key(*each): each for each in missing}
        damage = OSError, EOFError, zlib.error, ValueError, TypeError
        with contextlib.suppress(*damage), gzip.open(self._cache, "rt") as lines:
            for line in lines if lines.readline().strip() == self._heading() else ():
                key, labels, seconds = json.loads(line)
                found = usage_of(map(tuple, labels), seconds)
                if key in by_key and len(labels) == len(seconds):
                    _put(*by_key.pop(key), found)
        return list(by_key.values())

    def _read_chunks(self, missing: _Missing, naming: Naming) -> None:
        chunks = [self._store.chunks_of(interval).get(group, b"") for interval, group in missing]
        try:
            output = Helper(usage.__name__).run(pickle.dumps((naming, chunks))).output
            found: list[Usage | None] = pickle.loads(output)
        except (OSError, EOFError, pickle.UnpicklingError):
            note = "The older history could not be read for the status page's charts."
            self._report("history_not_charted", f"{note} A restart tries again.")
            return
        for (interval, group), each in zip(missing, found, strict=True):
            if each is not None:
                _put(interval, group, usage_of(each.labels, array("f", each.seconds)))

    def _heading(self) -> str:
        naming = self.meter.naming
        return json.dumps(
            {"version": 1, "fold_numbers": naming.fold_numbers, "rules": naming.rules}
        )


def _key(interval: Interval, group: Group) -> str:
    return f"{'/'.join(group)}/{interval.start}-{interval.end} {interval.sizes.get(group)}"


def _put(interval: Interval, group: Group, found: Usage) -> None:
    interval.usage = interval.usage | {group: found}
