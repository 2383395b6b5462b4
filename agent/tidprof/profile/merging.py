"""Adds saved profiles up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from tidprof.profile.model import NO_MODULE, Frame, Profile, Stack, Weight
from tidprof.profile.per_frame import PerFrame, distinct_frames

_RATE_NOTE = "The samples were taken at different rates, of"


def merged(parts: Sequence[Profile]) -> Profile:
    """The parts must have one mode. The result lasts from the first start to the last end."""
    first = parts[0]
    if len(parts) == 1:
        return first
    total = Profile(0, first.period_ns, mode=first.mode)
    total.is_accounted = all(part.is_accounted for part in parts)
    total.is_imported = any(part.is_imported for part in parts)
    if all(part.start_ns for part in parts):
        total.start_ns = min(part.start_ns for part in parts)
        total.duration_ns = max(p.start_ns + p.duration_ns for p in parts) - total.start_ns
    keeps_times = total.start_ns and all(part.timeline or not part.stacks for part in parts)
    placed = cache(_Places(parts if total.is_imported else []).fill_in)
    for part in parts:
        for (thread, stack), weight in part.stacks.items():
            stack = placed(stack) if part.is_imported else stack
            total.add(thread, stack, weight.nanoseconds, weight.samples)
        if keeps_times:
            shift = part.start_ns - total.start_ns
            total.timeline += [t._replace(offset_ns=t.offset_ns + shift) for t in part.timeline]
        if total.is_accounted:
            total.accounted_ns.update(part.accounted_ns)
        total.stolen_ns += part.stolen_ns
        total.lost.update(part.lost)
        total.problems.update(part.problems)
        total.sources |= part.sources
    total.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    set_periods(total, {each for p in parts for each in (p.period_ns, p.shortest_period_ns)})
    note_rate(total, total_weight(total))
    return total


def set_periods(total: Profile, periods: set[int]) -> None:
    """For a sum of profiles that had these. A 0 is ignored."""
    known = periods - {0}
    total.period_ns = max(known, default=total.period_ns)
    if len(known) > 1 and total.mode == "cpu":
        total.shortest_period_ns = min(known)


def note_rate(profile: Profile, sampled: Weight) -> None:
    """Say what rate was reached, if the samples on a CPU, which come to `sampled`, had several."""
    if profile.shortest_period_ns and sampled.nanoseconds:
        rate = 1e9 * sampled.samples / (sampled.nanoseconds + profile.stolen_ns)
        profile.notes = [note for note in profile.notes if not note.startswith(_RATE_NOTE)]
        profile.notes.append(
            f"{_RATE_NOTE} {rate:,.1f} Hz on average, and the lowest is shown. Shares and times "
            "allow for that, and folded output counts as if all had the highest."
        )


def total_weight(profile: Profile) -> Weight:
    weights = profile.stacks.values()
    return Weight(sum(w.samples for w in weights), sum(w.nanoseconds for w in weights))


class _Places:
    """A folded file has bare names. Where only one known function has that name, it is that."""

    def __init__(self, parts: Sequence[Profile]) -> None:
        self._placed_frames = PerFrame(self._placed)
        self._known: defaultdict[str, dict[object, Frame]] = defaultdict(dict)
        for frame in distinct_frames(parts):
            if frame.module != NO_MODULE:
                self._known[frame.function][frame.identity] = frame

    def fill_in(self, stack: Stack) -> Stack:
        return replace(stack, frames=self._placed_frames(stack.frames))

    def _placed(self, frame: Frame) -> Frame:
        namesakes = self._known.get(frame.function, {})
        if frame.module != NO_MODULE or frame.file or len(namesakes) != 1:
            return frame
        (known,) = namesakes.values()
        return frame._replace(
            module=known.module, file=known.file, start_line=known.start_line, symbol=known.symbol
        )
