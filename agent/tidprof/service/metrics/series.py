"""Keeps the number of series bounded, without losing any of the sum."""

from collections.abc import Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from tidprof.support.bounded_cache import BoundedCache

OTHER = "[other]"
REVIEW_INTERVAL_NS = 2_000_000_000

# Heat is recent CPU time. At each review it keeps this share, so it halves in 13 s.
_COOLING = 0.9
# A newcomer takes the coldest place only if it is clearly hotter, more than a stray sample or
# two, and a visible part of the whole. Every exchange costs Prometheus a new series.
_ADVANTAGE = 2
_MIN_HEAT_NS = 30_000_000
_MIN_SHARE = 0.005
_MAX_EXCHANGES = 10
# Enough that a hot one is never crowded out, since the cold half goes when it is reached.
_MAX_CANDIDATES = 2048
# Each takes about 300 bytes.
_MAX_REMEMBERED = 2048

_earlier, _fresh = attrgetter("earlier"), attrgetter("fresh")

Labels = tuple[str, ...]
Key = TypeVar("Key", bound=Hashable)


@dataclass(slots=True)
class _Heat:
    # Up to the last review, and since.
    earlier: float = 0
    fresh: int = 0
    active_at: int = 0

    @property
    def total(self) -> float:
        return self.earlier + self.fresh


class Ranking(Generic[Key]):
    """Decides which keys have a place: first come, until a hotter one needs it."""

    def __init__(self) -> None:
        self._placed: dict[Key, _Heat] = {}
        self._candidates: dict[Key, _Heat] = {}

    def admits(self, key: Key, nanoseconds: int, now: int, places: int) -> bool:
        heat = self._placed.get(key)
        if heat is None and len(self._placed) < places:
            heat = self._placed[key] = self._candidates.pop(key, _Heat())
        is_placed = heat is not None
        if heat is None:
            heat = self._candidates.get(key) or self._add_candidate(key)
        heat.fresh += nanoseconds
        heat.active_at = now
        return is_placed

    def review(self, idle_since: int, places: int) -> set[Key]:
        """Return the keys that have lost their place."""
        placed, candidates = self._placed, self._candidates
        losers = {key for key, heat in placed.items() if heat.active_at < idle_since}
        if candidates or len(placed) > places:
            coldest_last = sorted(placed.keys() - losers, key=lambda key: -placed[key].total)
            losers.update(coldest_last[places:])
            del coldest_last[places:]
            free = places - len(coldest_last)
            for key in self._contenders()[free:]:
                if not coldest_last:
                    break
                if candidates[key].total > _ADVANTAGE * placed[coldest_last[-1]].total:
                    losers.add(coldest_last.pop())
                    placed[key] = candidates.pop(key)
        for key in losers:
            del placed[key]
        for heat in placed.values():
            heat.earlier, heat.fresh = (heat.earlier + heat.fresh) * _COOLING, 0
        for key, heat in list(candidates.items()):
            heat.earlier, heat.fresh = (heat.earlier + heat.fresh) * _COOLING, 0
            if heat.earlier <= _MIN_HEAT_NS / 10:
                del candidates[key]
        return losers

    def _contenders(self) -> list[Key]:
        """Hottest first. A name that was seen only once, like a finished task's, is not one."""
        hot = {
            key: heat.total
            for key, heat in self._candidates.items()
            if heat.fresh and heat.earlier and heat.fresh + heat.earlier >= _MIN_HEAT_NS
        }
        heats = (*self._placed.values(), *self._candidates.values()) if hot else ()
        least = _MIN_SHARE * (sum(map(_earlier, heats)) + sum(map(_fresh, heats)))
        hottest = sorted(hot, key=hot.__getitem__, reverse=True)[:_MAX_EXCHANGES]
        return [key for key in hottest if hot[key] >= least]

    def _add_candidate(self, key: Key) -> _Heat:
        if len(self._candidates) >= _MAX_CANDIDATES:
            by_heat = sorted(self._candidates.items(), key=lambda item: item[1].total)
            self._candidates = dict(by_heat[_MAX_CANDIDATES // 2 :])
        heat = self._candidates[key] = _Heat()
        return heat


class Counters:
    """One metric's values by its labels. The increases that a scraper sees add up to the truth."""

    def __init__(self) -> None:
        self._values: dict[Labels, int] = {}
        # The last value that a scraper saw. A series that returns goes on from it, never lower.
        self._shown: dict[Labels, int] = {}
        self._remembered = BoundedCache[Labels, int](_MAX_REMEMBERED)

    def add(self, key: Labels, amount: int) -> None:
        value = self._values.get(key)
        if value is None:
            value = self._shown[key] = self._remembered.find(key) or 0
        self._values[key] = value + amount

    def labels(self) -> list[Labels]:
        return list(self._values)

    def retire(self, key: Labels, heir: Labels) -> None:
        """The heir gets only what no scraper has seen, or rate() would count the rest twice."""
        if key not in self._values:
            return
        shown = self._shown.pop(key)
        if unseen := self._values.pop(key) - shown:
            self.add(heir, unseen)
        if shown:
            self._remembered.put(key, shown)

    def show(self) -> dict[Labels, int]:
        self._shown = dict(self._values)
        return dict(self._values)
