"""What would make a finished profile better."""

from collections import Counter

from tidprof.profile.model import CodeKind, Profile
from tidprof.profile.quality import duration_text, is_time_off
from tidprof.profile.waits import wait_of

# Below this share of the time, a flaw is not worth the user's attention.
_NOTICEABLE = 0.05
# With this many samples, a share of one half is known to within ten points.
_ENOUGH_SAMPLES = 100
# Smaller errors in sampled time have too many causes to name one.
_GROSS_TIME_ERROR = 0.2
_TIMER_PROBLEMS = {"cpu_not_covered", "timer_throttled"}
_MAX_MODULES_LISTED = 3
_NOT_USER_CODE = (CodeKind.KERNEL, CodeKind.WAITING)


def advise(profile: Profile, stolen_ns: int = 0) -> list[str]:
    """`stolen_ns` is what a hypervisor took from all CPUs during the recording."""
    samples = sum(weight.samples for weight in profile.stacks.values())
    nanoseconds = sum(weight.nanoseconds for weight in profile.stacks.values())
    unnamed: Counter[str] = Counter()
    for (_, stack), weight in profile.stacks.items():
        leaf = next((f for f in reversed(stack.frames) if f.kind not in _NOT_USER_CODE), None)
        if leaf and not leaf.named and leaf.kind is CodeKind.NATIVE and leaf.module.path[:1] == "/":
            unnamed[leaf.module.name] += weight.nanoseconds
    advice = []
    worst = unnamed.most_common(_MAX_MODULES_LISTED)
    if modules := [name for name, ns in worst if ns > nanoseconds * _NOTICEABLE]:
        advice.append(
            f"Hot functions in {', '.join(modules)} have no names. Install the debug symbols "
            "(a -dbg, -dbgsym or -debuginfo package), or profile a build that is not stripped."
        )
    if profile.lost.total():
        advice.append("Samples came faster than they could be read. Lower the rate with -F.")
    excess_ns = _gross_excess_ns(profile)
    if 0 < excess_ns <= stolen_ns:
        advice.append(
            f"The hypervisor took {duration_text(stolen_ns)} from this machine's CPUs. Sampled "
            "time includes some of that, and accounted time does not. Trust the accounted time, "
            "or record again when the host is less busy."
        )
    elif excess_ns:
        advice.append(
            "Sampled time is far from accounted time. The program may repeat in step with the "
            "timer, which skews the shares too. Record again at another rate with -F."
        )
    elif profile.mode != "cpu":
        # Few samples are no flaw here: one of a long wait says all there is to say.
        if not samples:
            advice.append(
                "There are no samples: the chosen threads hardly waited, or there were none. "
                "'tidprof threads' shows which ones exist."
            )
    elif not samples:
        advice.append(
            "There are no samples: the chosen threads hardly ran. "
            "'tidprof threads' shows which ones are busy, and --mode off-cpu where they wait."
        )
    elif samples < _ENOUGH_SAMPLES:
        advice.append("There are few samples. Record for longer, or raise the rate with -F.")
    return advice


def _gross_excess_ns(profile: Profile) -> int:
    """Sampled less accounted time, or 0 if that is small or has a known cause."""
    is_explained = profile.lost.total() or _TIMER_PROBLEMS & profile.problems.keys()
    accounted_ns = profile.accounted_ns.total()
    if profile.mode == "off-cpu" or is_explained or not accounted_ns:
        return 0
    on_cpu_ns = sum(w.nanoseconds for (_, s), w in profile.stacks.items() if not wait_of(s))
    is_gross = is_time_off(on_cpu_ns, accounted_ns, profile.period_ns, _GROSS_TIME_ERROR)
    return on_cpu_ns - accounted_ns if is_gross else 0
