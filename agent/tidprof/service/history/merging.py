"""Adds profiles up."""

from collections.abc import Callable

from tidprof.profile.model import Profile, Thread
from tidprof.profile.stolen_time import stolen_from_part


def merge(
    total: Profile, part: Profile, accepts: Callable[[Thread], bool] = lambda _: True
) -> None:
    chosen = {key: weight for key, weight in part.stacks.items() if accepts(key[0])}
    for (thread, stack), weight in chosen.items():
        total.add(thread, stack, weight.nanoseconds, weight.samples)
    total.stolen_ns += stolen_from_part(part, chosen)
    total.accounted_ns.update({t: ns for t, ns in part.accounted_ns.items() if accepts(t)})
    total.lost.update(part.lost)
    total.problems.update(part.problems)
    total.sources |= part.sources
    total.notes += [note for note in part.notes if note not in total.notes]


def copied(profile: Profile) -> Profile:
    copy = Profile(profile.start_ns, profile.period_ns, profile.duration_ns, profile.mode)
    merge(copy, profile)
    return copy
