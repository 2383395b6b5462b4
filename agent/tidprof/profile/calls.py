"""Who calls a function, and what it calls."""

from collections import defaultdict
from typing import NamedTuple

from tidprof.profile.model import Frame, Profile, Weight


class Neighbours(NamedTuple):
    """The time in one function's callers and callees.

    By each one's `Frame.identity`. A sample counts once for a pair, however deep it recurses.
    """

    callers: dict[tuple[str, str, str, int], Weight]
    callees: dict[tuple[str, str, str, int], Weight]
    # Where the function is the outermost frame known: by the cut's reason, "" for a true root.
    outermost: dict[str, Weight]


def neighbours(profile: Profile, function: Frame) -> Neighbours:
    found = Neighbours(defaultdict(Weight), defaultdict(Weight), defaultdict(Weight))
    name, identity = function.function, function.identity
    for (_, stack), weight in profile.stacks.items():
        frames = stack.frames
        at = [i for i, f in enumerate(frames) if f.function == name and f.identity == identity]
        if not at:
            continue
        callers = {frames[index - 1].identity for index in at if index}
        callees = {frames[index + 1].identity for index in at if index + 1 < len(frames)}
        for total in (
            *(found.callers[caller] for caller in callers),
            *(found.callees[callee] for callee in callees),
            *([] if at[0] else [found.outermost[stack.cut]]),
        ):
            total.samples += weight.samples
            total.nanoseconds += weight.nanoseconds
    return found
