"""Adds profiles up."""

from collections.abc import Callable

from tidprof.profile.model import Profile, Stack, Thread


def merge(
    total: Profile,
    part: Profile,
    accepts: Callable[[Thread], bool] = lambda _: True,
    simplify: Callable[[Stack], Stack] = lambda stack: stack,
) -> None:
    for (thread, stack), weight in part.stacks.items():
        if accepts(thread):
            total.add(thread, simplify(stack), weight.nanoseconds, weight.samples)
    total.accounted_ns.update({t: ns for t, ns in part.accounted_ns.items() if accepts(t)})
    total.lost.update(part.lost)
    total.problems.update(part.problems)
    total.sources |= part.sources


def copied(profile: Profile) -> Profile:
    copy = Profile(profile.start_ns, profile.period_ns, profile.duration_ns, profile.mode)
    merge(copy, profile)
    return copy
