"""What the code map asks of each source of generated code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tidprof.jit.code import LONG_AGO, NEVER, Code
from tidprof.jit.ranges import ORDER, Entries, Entry
from tidprof.support.bounded_cache import BoundedCache

# A runtime may put code in place, and even run it, this long before it publishes it.
PUBLISHING_DELAY_NS = 20_000_000
# Descriptions are kept so that their unwind tables are decoded once. Hot code is far less.
MAX_REMEMBERED_CODE = 4096


class Claim(NamedTuple):
    """What one source says about one address at the current moment."""

    # Published by now, and not overwritten within this source.
    current: Code | None = None
    # Published at about this time: the source cannot tell whether before or after.
    possible: Sequence[Code] = ()
    # The first to be published after this moment.
    later: Code | None = None
    # The source had something to say, which is lost.
    is_lost: bool = False
    # Yet other code may have been there, which the source never saw.
    needs_proof: bool = False


class Mark(NamedTuple):
    """A source put code at `start`, or took it away, no sooner than `earliest_ns`."""

    start: int
    earliest_ns: int
    is_removal: bool = False


class Source(ABC):
    """One place in which a JIT publishes the names of its code."""

    name: str
    # Whether an entry can be relied on to appear as soon as its code does.
    is_prompt = True
    # Whether entries carry the time of their publication.
    has_times = False

    def __init__(self) -> None:
        self.has_backlog = False
        # Counts the times that something new was read.
        self.version = 0
        # Everything published up to this time has been read.
        self.known_until = LONG_AGO
        # It is incomplete, and waiting will not change that.
        self.is_abandoned = False
        # Until this time `advance` has nothing to do, unless the source is refreshed.
        self.quiet_until = NEVER
        # Whether everything published up to the last `advance` has been read.
        self.is_known = False

    @property
    @abstractmethod
    def is_in_use(self) -> bool:
        """Whether the process really publishes this way."""

    @abstractmethod
    def refresh(self, now_ns: int, deadline: float) -> None:
        """Read what is new. Do at least one step, and stop when `time.monotonic` is `deadline`."""

    @abstractmethod
    def finish(self) -> None:
        """The process is gone, so the next `refresh` sees all that will ever be published."""

    @abstractmethod
    def advance(self, time_ns: int, perf_map_size: int | None) -> list[Entries]:
        """Move to a moment. Return the ranges that changed, or may have."""

    @abstractmethod
    def claim(self, address: int, time_ns: int) -> Claim: ...

    @abstractmethod
    def marks(self, start: int, end: int) -> list[Mark]:
        """Return what is in force in a range, to tell whether it overwrote another's code."""


class Descriptions:
    """Gives the same `Code` for an entry each time, as long as there is room."""

    def __init__(self, describe: Callable[[Entry], Code | None]) -> None:
        self._describe = describe
        self._known = BoundedCache[tuple[int, ...], Code](MAX_REMEMBERED_CODE // 2)

    def of(self, entry: Entry) -> Code | None:
        key = tuple(entry[: ORDER + 1])
        code = self._known.find(key)
        if code is None and (code := self._describe(entry)) is not None:
            self._known.put(key, code)
        return code
