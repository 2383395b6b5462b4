"""One group of targets' share of a span of time."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tidprof.profile.merging import set_periods
from tidprof.profile.model import Profile, Thread
from tidprof.profile.packed_samples import PackedSamples
from tidprof.profile.stolen_time import HostTime, stolen_share
from tidprof.service.history.merging import copied, merge


@dataclass(slots=True)
class Part:
    """A profile whose samples on a CPU are still packed. Most are written just so."""

    # All but those samples: the waits, the accounting and the notes.
    profile: Profile
    samples: PackedSamples = field(default_factory=PackedSamples)

    def add(self, other: "Part", accepts: Callable[[Thread], bool] = lambda _: True) -> None:
        before_ns, all_ns = self.samples.total().nanoseconds, other.samples.total().nanoseconds
        self.samples.merge(other.samples, accepts)
        merge(self.profile, other.profile, accepts)
        if all_ns:
            chosen_ns = self.samples.total().nanoseconds - before_ns
            self.profile.stolen_ns += other.profile.stolen_ns * chosen_ns // all_ns
        periods = (
            {each.period_ns, each.shortest_period_ns} for each in (self.profile, other.profile)
        )
        set_periods(self.profile, set[int]().union(*periods))

    def copy(self) -> "Part":
        own = self.profile
        copy = Part(Profile(own.start_ns, own.period_ns, own.duration_ns, own.mode))
        copy.add(self)
        return copy

    def unpacked(self) -> Profile:
        profile = copied(self.profile)
        profile.stolen_ns = self.profile.stolen_ns
        profile.shortest_period_ns = self.profile.shortest_period_ns
        self.samples.add_to(profile)
        return profile

    def leave_out_stolen_time(self, host: HostTime) -> None:
        before = self.samples.total()
        if share := stolen_share(before, self.profile.accounted_ns.total(), host):
            self.samples.reweigh(1 - share)
            self.profile.stolen_ns = before.nanoseconds - self.samples.total().nanoseconds

    def render(self, fits: Callable[[int, bytes], float] = lambda *_: 1) -> bytes:
        """As pprof, thinned if `fits` says so; see `render_within`. Hold `Recorder.computing`."""
        from tidprof.formats.pprof import writer

        pools = {group.pool for group in self.samples.groups()}
        if len(pools) == 1 and not self.profile.stacks:
            data = writer.render_packed(self.profile, self.samples, *pools)
            if fits(self.samples.count_stacks(), data) >= 1:
                return data
        return writer.render_within(self.unpacked(), fits)
