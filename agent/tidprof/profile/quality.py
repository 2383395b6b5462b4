"""How far a profile can be trusted."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import sqrt
from operator import attrgetter
from typing import NamedTuple

from tidprof.profile.model import Profile, Stack, Thread
from tidprof.profile.waits import cause_of, wait_of

# Below these shares the picture is missing enough to mislead, so the reader is warned.
GOOD_WHOLE_SHARE = 0.95
GOOD_NAMED_SHARE = 0.95
# An uncertain leaf is still the right compiled function, so more of those can be borne.
GOOD_UNCERTAIN_SHARE = 0.25
# Sampled time may differ from accounted time by this share, or by sampling noise if that is more.
GOOD_TIME_ERROR = 0.05
NOISE_DEVIATIONS = 3

MODE_TITLES = {"cpu": "CPU time", "off-cpu": "off-CPU time", "wall": "wall-clock time"}
# Another tool's off-CPU profile does not say what kind each wait is.
_ANY_WAIT = "[unspecified]"
_is_named = attrgetter("named")


@dataclass(slots=True)
class Quality:
    """The counts behind the quality line, for one thread or for all.

    Stacks and frames are counted once for each sample that has them.
    """

    samples: int = 0
    # On a CPU or waiting.
    sampled_ns: int = 0
    accounted_ns: int = 0
    whole_stacks: int = 0
    cut_stacks: Counter[str] = field(default_factory=Counter)
    frame_pointer_stacks: int = 0
    named_frames: int = 0
    unnamed_frames: int = 0
    # By the name of the WAITING frame.
    waited_ns: Counter[str] = field(default_factory=Counter)
    # The part of that whose cause is known, by the name of the frame that gives it.
    caused_ns: Counter[str] = field(default_factory=Counter)
    cut_ns: int = 0
    # In stacks with frames of a language that a runtime runs; in those where one has no name;
    # and in those whose leaf may be another function that was inlined there.
    in_language_ns: int = 0
    language_missing_ns: int = 0
    uncertain_ns: int = 0

    @property
    def on_cpu_ns(self) -> int:
        return self.sampled_ns - self.waited_ns.total()


class _Traits(NamedTuple):
    named_frames: int
    has_language: bool
    lacks_language: bool
    is_uncertain: bool


class Verdict(NamedTuple):
    """One clause of the quality line."""

    text: str
    poor: bool = False


def quality_by_thread(profile: Profile) -> dict[Thread, Quality]:
    """Busiest first. Threads that were accounted but never sampled are included."""
    threads: defaultdict[Thread, Quality] = defaultdict(Quality)
    traits_of = functools.cache(_traits_of)
    for (thread, stack), weight in profile.stacks.items():
        named, has_language, lacks_language, is_uncertain = traits_of(stack)
        quality = threads[thread]
        quality.samples += weight.samples
        quality.sampled_ns += weight.nanoseconds
        if wait := wait_of(stack):
            quality.waited_ns[wait] += weight.nanoseconds
            if cause := cause_of(stack):
                quality.caused_ns[cause] += weight.nanoseconds
        elif profile.mode == "off-cpu":
            quality.waited_ns[_ANY_WAIT] += weight.nanoseconds
        if stack.cut:
            quality.cut_ns += weight.nanoseconds
            quality.cut_stacks[stack.cut] += weight.samples
        else:
            quality.whole_stacks += weight.samples
        if stack.used_frame_pointer:
            quality.frame_pointer_stacks += weight.samples
        quality.in_language_ns += has_language * weight.nanoseconds
        quality.language_missing_ns += lacks_language * weight.nanoseconds
        quality.uncertain_ns += is_uncertain * weight.nanoseconds
        quality.named_frames += (named - bool(wait) - bool(cause_of(stack))) * weight.samples
        quality.unnamed_frames += (len(stack.frames) - named) * weight.samples
    for thread, nanoseconds in profile.accounted_ns.items():
        threads[thread].accounted_ns = nanoseconds
    return dict(sorted(threads.items(), key=lambda item: (*busiest_first(item[1]), item[0])))


def _traits_of(stack: Stack) -> _Traits:
    own = [frame for frame in stack.frames if frame.is_of_language]
    return _Traits(
        sum(map(_is_named, stack.frames)),
        bool(own),
        not all(map(_is_named, own)),
        bool(own) and own[-1].is_uncertain,
    )


def busiest_first(quality: Quality) -> tuple[int, int]:
    return -quality.sampled_ns, -quality.accounted_ns


def combine(parts: Iterable[Quality]) -> Quality:
    total = Quality()
    for part in parts:
        total.samples += part.samples
        total.sampled_ns += part.sampled_ns
        total.waited_ns.update(part.waited_ns)
        total.caused_ns.update(part.caused_ns)
        total.cut_ns += part.cut_ns
        total.in_language_ns += part.in_language_ns
        total.language_missing_ns += part.language_missing_ns
        total.uncertain_ns += part.uncertain_ns
        total.accounted_ns += part.accounted_ns
        total.whole_stacks += part.whole_stacks
        total.cut_stacks.update(part.cut_stacks)
        total.frame_pointer_stacks += part.frame_pointer_stacks
        total.named_frames += part.named_frames
        total.unnamed_frames += part.unnamed_frames
    return total


def total_quality(profile: Profile) -> Quality:
    return combine(quality_by_thread(profile).values())


def quality_line(profile: Profile, total: Quality) -> list[Verdict]:
    """The clauses shown under every profile, given its `total_quality`."""
    verdicts = [_wait_verdict(total)] if total.waited_ns else []
    verdicts += [Verdict(f"of that, {_listed(total.caused_ns)}")] if total.caused_ns else []
    if profile.mode != "off-cpu" and profile.is_accounted:
        verdicts.append(_time_verdict(total, profile))
    if profile.is_imported:
        verdicts += [_whole_verdict(total, profile.mode)] if total.cut_stacks else []
    elif total.samples:
        verdicts.append(_whole_verdict(total, profile.mode))
        stepped = _percent(total.frame_pointer_stacks, total.samples)
        verdicts.append(Verdict(f"{stepped} needed a frame-pointer step"))
    verdicts += _name_verdicts(total)
    if lost := profile.lost.total():
        verdicts.append(Verdict(f"{plural(lost, 'sample')} lost ({counted(profile.lost)})", True))
    elif profile.is_imported:
        verdicts.append(Verdict("imported, so lost samples and cut stacks may be uncounted"))
    else:
        verdicts.append(Verdict("no samples lost"))
    return verdicts


def is_time_off(sampled_ns: int, accounted_ns: int, period_ns: int, share: float) -> bool:
    """Whether the two differ by more than both `share` and sampling noise."""
    noise_ns = NOISE_DEVIATIONS * sqrt(max(accounted_ns, period_ns) * period_ns)
    return abs(sampled_ns - accounted_ns) > max(noise_ns, share * accounted_ns)


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common() if count)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_text(nanoseconds: int) -> str:
    if 0 < nanoseconds < 10**7:
        return f"{nanoseconds / 1e6:.2f} ms"
    return f"{nanoseconds / 1e9:,.2f} s"


def headline(profile: Profile, total: Quality) -> str:
    text = plural(total.samples, "sample")
    if profile.duration_ns or not profile.is_imported:
        text += f" in {duration_text(profile.duration_ns)}"
    if profile.period_ns > 0:
        text += f" at {profile_rate(profile):g} Hz"
    mode = "" if profile.mode == "cpu" else f", {MODE_TITLES.get(profile.mode, profile.mode)}"
    return text + mode


def profile_rate(profile: Profile) -> float:
    """Samples a second for a busy thread, without the error of a period in whole nanoseconds."""
    if profile.period_ns <= 0:
        return 0.0
    rate = 1e9 / profile.period_ns
    return float(round(rate)) if abs(round(rate) * profile.period_ns - 1e9) <= rate else rate


def _wait_verdict(total: Quality) -> Verdict:
    text = f"waited {duration_text(total.waited_ns.total())}"
    if total.waited_ns.keys() == {_ANY_WAIT}:
        return Verdict(text)
    return Verdict(f"{text} ({_listed(total.waited_ns)})")


def _listed(waits: Counter[str]) -> str:
    return ", ".join(f"{name.strip('[]')} {duration_text(ns)}" for name, ns in waits.most_common())


def _whole_verdict(total: Quality, mode: str) -> Verdict:
    if mode == "cpu":
        whole, out_of, text = total.whole_stacks, total.samples, "whole stacks"
    else:
        # One sample of a long wait can outweigh all the others.
        whole, out_of = total.sampled_ns - total.cut_ns, total.sampled_ns
        text = "of the time in whole stacks"
    if total.cut_stacks:
        text += f" (cut: {counted(total.cut_stacks)})"
    return Verdict(f"{_percent(whole, out_of)} {text}", whole < GOOD_WHOLE_SHARE * out_of)


def _name_verdicts(total: Quality) -> Iterator[Verdict]:
    tolerated_ns = (1 - GOOD_NAMED_SHARE) * total.sampled_ns
    if frames := total.named_frames + total.unnamed_frames:
        # Where a runtime does the work, its own unnamed functions hide little of the program.
        is_native = 2 * total.in_language_ns < total.sampled_ns
        is_poor = is_native and total.named_frames < GOOD_NAMED_SHARE * frames
        yield Verdict(f"{_percent(total.named_frames, frames)} named frames", is_poor)
    if total.in_language_ns:
        share = _percent(total.language_missing_ns, total.sampled_ns)
        text = f"own-language frames missing in {share} of the time"
        yield Verdict(text, total.language_missing_ns > tolerated_ns)
    if total.uncertain_ns:
        text = f"leaf uncertain in {_percent(total.uncertain_ns, total.sampled_ns)} of the time"
        yield Verdict(text, total.uncertain_ns > GOOD_UNCERTAIN_SHARE * total.sampled_ns)


def _time_verdict(total: Quality, profile: Profile) -> Verdict:
    on_cpu_ns = total.on_cpu_ns + profile.stolen_ns
    sampled = f"sampled {duration_text(on_cpu_ns)}{'' if profile.mode == 'cpu' else ' on CPU'}"
    if total.accounted_ns <= 0:
        return Verdict(f"{sampled}, none accounted by the kernel", on_cpu_ns > 0)
    text = (
        f"{sampled} of {duration_text(total.accounted_ns)} accounted by the kernel "
        f"({on_cpu_ns / total.accounted_ns:.1%})"
    )
    if profile.stolen_ns:
        text += f", less {duration_text(profile.stolen_ns)} stolen"
    is_off = is_time_off(total.on_cpu_ns, total.accounted_ns, profile.period_ns, GOOD_TIME_ERROR)
    return Verdict(text, is_off)


def _percent(part: int, whole: int) -> str:
    """Only all is 100%, and only none is 0%."""
    if part in (0, whole):
        return "100%" if part else "0%"
    tenths = 1000 * part // whole
    return f"{tenths / 10:.1f}%" if tenths else "<0.1%"
