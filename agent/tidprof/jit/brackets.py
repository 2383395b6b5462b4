"""Times for changes that carry none: each happened between two polls."""

from collections import deque

from tidprof.jit.code import LONG_AGO, NEVER

# Enough for the polls of several seconds, which is longer than a sample waits.
MAX_BRACKETS = 1024


class Brackets:
    """Bounds the time of each change by the polls before and after it."""

    def __init__(self) -> None:
        self._open: deque[tuple[int, int]] = deque()

    def add(self, earliest_ns: int, latest_ns: int) -> None:
        """Note a change. Both times are at least those of the change before."""
        if len(self._open) >= MAX_BRACKETS:
            self._open[1] = self._open[0][0], self._open[1][1]
            self._open.popleft()
        if not self._open or self._open[-1] != (earliest_ns, latest_ns):
            self._open.append((earliest_ns, latest_ns))

    def advance(self, time_ns: int) -> tuple[int, int]:
        """Return the last end of a bracket that holds this time, and when the next one opens."""
        while self._open and self._open[0][1] <= time_ns:
            self._open.popleft()
        horizon = LONG_AGO
        for earliest, latest in self._open:
            if earliest >= time_ns:
                return horizon, earliest
            horizon = latest
        return horizon, NEVER

    def earliest(self, latest_ns: int) -> int:
        """Return when the open bracket that ends at `latest_ns` began, or else `latest_ns`."""
        return next((low for low, high in self._open if low < latest_ns <= high), latest_ns)
