"""Which of the history's groups a request is about, and the empty profile that it starts from."""

from http import HTTPStatus
from typing import NamedTuple, TypeVar

from tidprof.profile.model import Profile
from tidprof.service.http.exchange import Refusal
from tidprof.service.http.query import Query
from tidprof.service.metrics.totals import Totals
from tidprof.service.target_slots import WAITS, Group

Held = TypeVar("Held")


class Scope(NamedTuple):
    """Some targets, in one mode."""

    targets: frozenset[str]
    mode: str

    def pick(self, parts: dict[Group, Held]) -> dict[Group, Held]:
        return {group: part for group, part in parts.items() if not group or self.wants(group)}

    def wants(self, group: Group) -> bool:
        has_mode = self.mode in ("wall", "off-cpu" if WAITS in group else "cpu")
        return has_mode and not self.targets.isdisjoint(group)


def read_scope(query: Query, totals: Totals) -> Scope:
    mode, targets = query.mode(), query.targets(totals.by_target)
    if mode != "cpu":
        # In a wall profile, a target whose waits are not measured would look idle.
        targets &= {name for name, settings in totals.targets.items() if settings.waits}
        if not targets:
            why = f"mode={mode} needs a target with waits = true, or 'tidprof serve --waits'."
            raise Refusal(HTTPStatus.BAD_REQUEST, why)
    return Scope(targets, mode)


def empty_profile(totals: Totals, start: int, period_ns: int, mode: str) -> Profile:
    with totals.lock:
        return Profile(
            start, period_ns, 0, mode, sources=set(totals.sources), notes=[*totals.notes]
        )
