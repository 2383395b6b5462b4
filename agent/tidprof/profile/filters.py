"""Narrower views of a profile. The original is left as it is."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from tidprof.profile.model import Profile, Stack, Thread
from tidprof.profile.stolen_time import stolen_from_part


def map_stacks(profile: Profile, change: Callable[[Stack], Stack | None]) -> Profile:
    """A stack that is changed to None is left out."""
    return _rewritten(profile, lambda _: True, change)


def keep_threads(profile: Profile, accepts: Callable[[Thread], bool]) -> Profile:
    return _rewritten(profile, accepts, lambda stack: stack)


def keep_stacks(profile: Profile, accepts: Callable[[Stack], bool]) -> Profile:
    narrowed = map_stacks(profile, lambda stack: stack if accepts(stack) else None)
    # The kernel accounts for whole threads, so its figures no longer describe these samples.
    narrowed.accounted_ns.clear()
    narrowed.is_accounted = False
    return narrowed


def _rewritten(
    profile: Profile, accepts: Callable[[Thread], bool], change: Callable[[Stack], Stack | None]
) -> Profile:
    accepts, change = cache(accepts), cache(change)
    result = replace(
        profile,
        stacks={},
        timeline=[
            tick._replace(stack=changed)
            for tick in profile.timeline
            if accepts(tick.thread) and (changed := change(tick.stack))
        ],
        accounted_ns=Counter({t: ns for t, ns in profile.accounted_ns.items() if accepts(t)}),
        lost=profile.lost.copy(),
        sources=profile.sources.copy(),
        problems=profile.problems.copy(),
        notes=profile.notes.copy(),
    )
    for (thread, stack), weight in profile.stacks.items():
        if accepts(thread) and (changed := change(stack)):
            result.add(thread, changed, weight.nanoseconds, weight.samples)
    result.stolen_ns = stolen_from_part(profile, result.stacks)
    return result
