"""Takes out of sampled time what a hypervisor took from the machine.

The timers run on while a virtual CPU is held up, but the kernel's accounting stops. So samples
times the period can be more than the threads ever ran.
"""

from typing import NamedTuple

from tidprof.profile.model import Profile, Stack, Thread, Weight
from tidprof.profile.waits import wait_of

# CPUs are not robbed evenly, so the target's may have lost this many times the host's share.
_UNEVENNESS = 2
# A smaller share does not matter, however many samples show it.
_SMALLEST_SHARE = 0.01

Stacks = dict[tuple[Thread, Stack], Weight]


class HostTime(NamedTuple):
    """The time that all the host's CPUs were busy, and that a hypervisor took from them."""

    busy_ns: int
    stolen_ns: int

    def since(self, earlier: "HostTime") -> "HostTime":
        return HostTime(self.busy_ns - earlier.busy_ns, self.stolen_ns - earlier.stolen_ns)


def stolen_share(sampled: Weight, accounted_ns: int, host: HostTime) -> float:
    """The share of sampled time that is both an excess and explained by stolen time."""
    sampled_ns = sampled.nanoseconds
    if not 0 < accounted_ns < sampled_ns or host.stolen_ns <= 0:
        return 0.0
    share = min(
        min(sampled_ns - accounted_ns, host.stolen_ns) / sampled_ns,
        _UNEVENNESS * host.stolen_ns / (max(host.busy_ns, 0) + host.stolen_ns),
    )
    # Cutting off chance's excesses, and leaving its shortfalls, would make times too low.
    return share if share >= max(_SMALLEST_SHARE, (sampled.samples or 1) ** -0.5) else 0.0


def leave_out_stolen_time(profile: Profile, host: HostTime) -> None:
    """`host` is for the time that the profile spans. Counts of samples, and waits, stay."""
    on_cpu = _on_cpu(profile.stacks)
    sampled = Weight(sum(w.samples for w in on_cpu), sum(w.nanoseconds for w in on_cpu))
    share = stolen_share(sampled, profile.accounted_ns.total(), host)
    if not share:
        return
    each_ns = round(profile.period_ns * share)
    for weight in on_cpu:
        weight.nanoseconds -= each_ns * weight.samples
        profile.stolen_ns += each_ns * weight.samples
    profile.timeline = [
        tick if wait_of(tick.stack) else tick._replace(nanoseconds=tick.nanoseconds - each_ns)
        for tick in profile.timeline
    ]


def stolen_from_part(profile: Profile, part: Stacks) -> int:
    """What was left out of these of the profile's stacks."""
    if not profile.stolen_ns:
        return 0
    part_ns, whole_ns = (sum(w.nanoseconds for w in _on_cpu(s)) for s in (part, profile.stacks))
    return profile.stolen_ns * part_ns // max(whole_ns, 1)


def _on_cpu(stacks: Stacks) -> list[Weight]:
    return [weight for (_, stack), weight in stacks.items() if not wait_of(stack)]
