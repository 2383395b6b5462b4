"""Two profiles side by side, as shares of their own totals."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from tidprof.profile.filters import map_stacks
from tidprof.profile.idle import idle_threads
from tidprof.profile.merging import total_weight
from tidprof.profile.model import NO_MODULE, CodeKind, Frame, Profile, Stack, Thread
from tidprof.profile.per_frame import PerFrame, distinct_frames
from tidprof.profile.quality import duration_text
from tidprof.profile.significance import effective_samples, has_total_changed, real_changes
from tidprof.profile.totals import function_totals

_OFFSET = re.compile(r"\+0x[0-9a-f]+(?=\]$)")


class Change(NamedTuple):
    """A share of the total time, before and after.

    Shares are from 0 to 1.
    """

    before: float
    after: float
    # False if sampling noise could explain it.
    is_real: bool

    @property
    def points(self) -> float:
        return 100 * (self.after - self.before)

    @property
    def marked(self) -> str:
        return f"{'' if self.is_real else '~'}{self.points:+.1f}"


class FunctionChange(NamedTuple):
    """How one function's self time and total time have changed."""

    name: str
    own: Change
    total: Change

    @property
    def real_growth(self) -> float:
        return max((part.points for part in (self.own, self.total) if part.is_real), default=0.0)


class TotalChange(NamedTuple):
    """How the time of all stacks together has changed."""

    before_ns: int
    after_ns: int
    is_real: bool

    @property
    def percent(self) -> float:
        return 100 * (self.after_ns / self.before_ns - 1)

    @property
    def summary(self) -> str:
        before, after = duration_text(self.before_ns), duration_text(self.after_ns)
        doubt = "" if self.is_real else ", within sampling noise"
        return f"Total: {before} before, {after} after: {self.percent:+.1f}%{doubt}"


class Comparison(NamedTuple):
    """All that `tidprof diff` shows of two profiles."""

    # With frames renamed so that those of one function have one name in two builds.
    before: Profile
    after: Profile
    # The effective numbers of samples.
    sizes: tuple[int, int]
    # Real changes first, then by the change in self time.
    functions: list[FunctionChange]
    total: TotalChange
    # The threads that only wait for work, in the profiles that have them.
    idle: set[Thread]

    def times(self, change: Change) -> tuple[int, int]:
        """The nanoseconds that its two shares stand for."""
        total = self.total
        return round(change.before * total.before_ns), round(change.after * total.after_ns)


def compare(before: Profile, after: Profile) -> Comparison:
    """Both must have some time in them."""
    sizes = effective_samples(before), effective_samples(after)
    times = total_weight(before).nanoseconds, total_weight(after).nanoseconds
    total = TotalChange(*times, has_total_changed(before, after))
    idle = _idle_in_both(before, after)
    before, after = _comparable(before, after)
    old, new = _shares(before), _shares(after)
    names = sorted(old.keys() | new.keys())
    pairs = [
        pair
        for name in names
        for pair in zip(old.get(name, (0.0, 0.0)), new.get(name, (0.0, 0.0)), strict=True)
    ]
    changes = [Change(*p, real) for p, real in zip(pairs, real_changes(pairs, sizes), strict=True)]
    functions = list(map(FunctionChange, names, changes[::2], changes[1::2]))
    functions.sort(
        key=lambda f: (
            not (f.own.is_real or f.total.is_real),
            -abs(f.own.points),
            -abs(f.total.points),
        )
    )
    return Comparison(before, after, sizes, functions, total, idle)


def _idle_in_both(before: Profile, after: Profile) -> set[Thread]:
    if before.mode == "cpu":
        return set()
    sides = [({t for t, _ in each.stacks}, idle_threads(each)) for each in (before, after)]
    busy = {thread for threads, idle in sides for thread in threads - idle}
    return {thread for _, idle in sides for thread in idle} - busy


def _shares(profile: Profile) -> dict[str, tuple[float, float]]:
    whole = sum(weight.nanoseconds for weight in profile.stacks.values())
    return {
        function.frame.function: (function.self_ns / whole, function.total_ns / whole)
        for function in function_totals(profile, key=lambda frame: frame.function)
    }


def _comparable(before: Profile, after: Profile) -> tuple[Profile, Profile]:
    """Lines, offsets, paths and even modules' names move between builds, so names must do.

    Functions that share a name are told apart by their file or module, if both profiles have it.
    """
    sides = distinct_frames([before]), distinct_frames([after])
    old, new = map(_places_by_name, sides)
    has_modules = all(any(frame.module.name for frame in frames) for frames in sides)
    ambiguous = {
        name
        for name in old.keys() | new.keys()
        if max(len(old[name]), len(new[name])) > 1 and "" not in old[name] | new[name]
    }

    shared: dict[Frame, Frame] = {}

    def reduced_frame(frame: Frame) -> Frame:
        name = _name(frame)
        if name in ambiguous and frame.kind is not CodeKind.WAITING:
            name += f" ({_place(frame)})"
        # Modules decide which function a wait is charged to, which must be alike on both sides.
        module = frame.module if has_modules else NO_MODULE
        bare = Frame(name, frame.kind, module, 0, frame.file, frame.start_line, frame.line)
        bare = bare._replace(is_machinery=frame.is_machinery and has_modules)
        return shared.setdefault(bare, bare)

    reduced_frames = PerFrame(reduced_frame)

    def reduced(stack: Stack) -> Stack:
        return Stack(reduced_frames(stack.frames), stack.cut)

    return (
        map_stacks(replace(before, timeline=[]), reduced),
        map_stacks(replace(after, timeline=[]), reduced),
    )


def _places_by_name(frames: set[Frame]) -> defaultdict[str, set[str]]:
    places = defaultdict(set)
    for frame in frames:
        places[_name(frame)].add(_place(frame))
    return places


def _name(frame: Frame) -> str:
    """As a folded file would have it, and with a module's unnamed code as one function."""
    return (frame.function if frame.named else _OFFSET.sub("", frame.function)).replace(";", ":")


def _place(frame: Frame) -> str:
    # Native code has a file only in a build with debug information.
    is_script = frame.is_of_language
    return frame.file.rpartition("/")[2] if is_script else frame.module.name
