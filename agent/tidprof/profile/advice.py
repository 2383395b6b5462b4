"""What would make a finished profile better."""

from collections import Counter
from collections.abc import Iterator

from tidprof.profile.model import CodeKind, Profile
from tidprof.profile.quality import Quality, is_time_off, plural, total_quality
from tidprof.profile.suspended import notes_on_missing_waits

# Below this share of the time, a flaw is not worth the user's attention.
_NOTICEABLE = 0.05
# With this many samples, a share of one half is known to within ten points.
_ENOUGH_SAMPLES = 100
# Smaller errors in sampled time have too many causes to name one.
_GROSS_TIME_ERROR = 0.1
# Waking a thread takes up to this long, in a virtual machine whose CPU was idle.
_WAKEUP_NS = 50_000
_MAX_MODULES_LISTED = 3
_NOT_USER_CODE = (CodeKind.KERNEL, CodeKind.WAITING)


def advise(profile: Profile, stints: int = 0, busier_children: int = 0) -> list[str]:
    """`stints` is how often the threads were given a CPU."""
    total = total_quality(profile)
    advice = [*_about_names(profile, total), *_about_missing_time(profile, total, stints)]
    advice += notes_on_missing_waits(profile)
    if busier_children:
        return [*advice, about_children(busier_children)]
    return [*advice, *_about_few_samples(profile, total)]


def about_children(count: int) -> str:
    children = "1 child process" if count == 1 else f"{count:,} child processes"
    return f"More of the work is in {children} than in what was chosen. Add --children."


def _about_names(profile: Profile, total: Quality) -> Iterator[str]:
    unnamed: Counter[str] = Counter()
    for (_, stack), weight in profile.stacks.items():
        leaf = next((f for f in reversed(stack.frames) if f.kind not in _NOT_USER_CODE), None)
        if leaf and not leaf.named and leaf.kind is CodeKind.NATIVE and leaf.module.path[:1] == "/":
            unnamed[leaf.module.name] += weight.nanoseconds
    worst = unnamed.most_common(_MAX_MODULES_LISTED)
    if modules := [name for name, ns in worst if ns > total.sampled_ns * _NOTICEABLE]:
        yield (
            f"Hot functions in {', '.join(modules)} have no names. Install the debug symbols "
            "(a -dbg, -dbgsym or -debuginfo package), or profile a build that is not stripped."
        )


def _about_missing_time(profile: Profile, total: Quality, stints: int) -> Iterator[str]:
    if dropped := profile.lost["over_budget"]:
        yield (
            f"Sampling reached its limit of a quarter of a CPU, and left out "
            f"{plural(dropped, 'sample')}. Lower the rate with -F."
        )
    elif profile.lost.total():
        yield "Samples came faster than they could be read. Lower the rate with -F."
    elif (
        profile.mode != "off-cpu"
        and 0 < total.accounted_ns - total.on_cpu_ns <= stints * _WAKEUP_NS
        and is_time_off(total.on_cpu_ns, total.accounted_ns, profile.period_ns, _GROSS_TIME_ERROR)
        and not {"cpu_not_covered", "timer_throttled"} & profile.problems.keys()
    ):
        yield (
            f"The threads ran for only {total.accounted_ns / stints / 1000:.0f} µs at a time. The "
            "kernel charges a thread from the moment it is woken, but until the switch the CPU is "
            "still idle or in another task, so that part has no stack. To save it, wake less often."
        )


def _about_few_samples(profile: Profile, total: Quality) -> Iterator[str]:
    if profile.mode != "cpu":
        # Few samples are no flaw here: one of a long wait says all there is to say.
        if not total.samples:
            yield (
                "There are no samples: the chosen threads hardly waited, or there were none. "
                "'tidprof threads' shows which ones exist."
            )
    elif not total.samples:
        yield (
            "There are no samples: the chosen threads hardly ran, or there were none. "
            "'tidprof threads' shows which ones are busy, and --mode off-cpu where they wait."
        )
    elif total.samples < _ENOUGH_SAMPLES:
        yield "There are few samples. Record for longer, or raise the rate with -F."
