"""Finds a runtime's object for a thread, without going through all of them each time."""

from collections.abc import Callable, Sequence

# Entries for threads that have ended are dropped when there are this many.
_SPARE_ENTRIES = 256


class ThreadIndex:
    """Maps thread ids to a runtime's objects for them.

    For a runtime that lists its threads from the oldest to the newest.
    """

    def __init__(
        self, list_objects: Callable[[], Sequence[int]], tid_of: Callable[[int], int]
    ) -> None:
        """Both work on the objects' addresses, and either may raise. An unknown id is 0."""
        self._list_objects = list_objects
        self._tid_of = tid_of
        self._objects: dict[int, int] = {}
        # Whether a listed thread may be missing from those.
        self._has_gaps = False

    def find(self, tid: int) -> int | None:
        address = self._objects.get(tid)
        if address is not None and self._tid_of(address) == tid:
            return address
        addresses = self._list_objects()
        if self._objects.pop(tid, 0) and address in addresses:
            self._has_gaps = True
        self._forget_ended(addresses)
        self._add_newcomers(addresses)
        return self._objects.get(tid)

    def _forget_ended(self, addresses: Sequence[int]) -> None:
        if len(self._objects) > len(addresses) + _SPARE_ENTRIES:
            listed = set(addresses)
            # Of the threads that have had one address, only the last can still be running.
            latest = {address: tid for tid, address in self._objects.items() if address in listed}
            self._objects = {tid: address for address, tid in latest.items()}

    def _add_newcomers(self, addresses: Sequence[int]) -> None:
        newcomers = []
        for address in reversed(addresses):
            tid = self._tid_of(address)
            if self._objects.get(tid) == address and not self._has_gaps:
                break  # the older ones were all found along with this one
            newcomers.append((tid, address))
        self._has_gaps = not all(tid for tid, _ in newcomers)
        # Where several claim one thread, as gevent's do, the oldest is the real one.
        for tid, address in reversed(newcomers):
            self._objects.setdefault(tid, address)
