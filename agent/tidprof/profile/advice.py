"""What would make a finished profile better."""

from collections import Counter

from tidprof.profile.model import CodeKind, Profile

# Below this share of the time, a flaw is not worth the user's attention.
_NOTICEABLE = 0.05
# With this many samples, a share of one half is known to within ten points.
_ENOUGH_SAMPLES = 100
_MAX_MODULES_LISTED = 3
_NOT_USER_CODE = (CodeKind.KERNEL, CodeKind.WAITING)


def advise(profile: Profile) -> list[str]:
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
    if profile.mode != "cpu":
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
