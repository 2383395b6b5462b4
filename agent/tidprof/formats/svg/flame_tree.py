"""Merges the stacks of one profile, or of two that are compared, into a call tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from tidprof.formats.labels import cut_label, visible
from tidprof.profile.model import Frame, Profile, Stack
from tidprof.profile.totals import weights_by_stack

# A tenth of a pixel at full width: enough to zoom into, and it bounds the size of the picture.
MIN_SHARE = 1e-4
# A browser takes seconds over more boxes than this, so the narrowest go.
MAX_BOXES = 20_000


class BoxLabel(NamedTuple):
    """What a box stands for. Sibling calls with the same label share a box."""

    name: str
    # A `CodeKind`, "cut" or "root".
    kind: str
    place: str = ""


class Box(NamedTuple):
    """One rectangle of a flame graph, and its place."""

    function: BoxLabel
    depth: int
    # Both as shares of the full width, which is the mean of the profiles' shares.
    left: float
    width: float
    # One for each profile.
    shares: tuple[float, ...]


@dataclass(slots=True)
class _Branch:
    function: BoxLabel
    depth: int
    left: float = 0.0
    stacks: list[tuple[Stack, int, float]] = field(default_factory=list)


def boxes(profiles: Sequence[Profile]) -> list[Box]:
    """Callers come before their callees, and the widest callee is leftmost."""
    root = _Branch(BoxLabel("all", "root"), 0)
    for side, profile in enumerate(profiles):
        weights = weights_by_stack(profile)
        if whole := sum(weight.nanoseconds for weight in weights.values()):
            root.stacks += [(stack, side, w.nanoseconds / whole) for stack, w in weights.items()]
    found = list(_walk(root, len(profiles)))
    # A caller is at least as wide as its callees and comes earlier, so it is kept before them.
    kept = sorted(range(len(found)), key=lambda index: -round(found[index].width, 12))[:MAX_BOXES]
    return [found[index] for index in sorted(kept)]


def _walk(root: _Branch, sides: int) -> Iterator[Box]:
    """Only branches wide enough to draw are opened, which leaves most of a big tree unbuilt."""
    function_of = cache(_function)
    pending = [root]
    while pending:
        branch = pending.pop()
        shares = [0.0] * sides
        callees: dict[object, _Branch] = {}
        widths: dict[object, float] = {}
        for entry in branch.stacks:
            stack, side, share = entry
            shares[side] += share
            index = branch.depth - bool(stack.cut)
            if index < len(stack.frames):
                frame = stack.frames[index] if index >= 0 else None
                key = (frame.function if sides > 1 else frame.identity) if frame else (stack.cut,)
                if key not in callees:
                    function = (
                        function_of(frame) if frame else BoxLabel(cut_label(stack.cut), "cut")
                    )
                    callees[key] = _Branch(function, branch.depth + 1)
                callees[key].stacks.append(entry)
                widths[key] = widths.get(key, 0.0) + share / sides
        yield Box(branch.function, branch.depth, branch.left, sum(shares) / sides, tuple(shares))
        left = branch.left
        for name in sorted(widths, key=lambda name: (-widths[name], callees[name].function)):
            if widths[name] >= MIN_SHARE:
                callees[name].left, left = left, left + widths[name]
                pending.append(callees[name])


def _function(frame: Frame) -> BoxLabel:
    line = f":{frame.start_line}" if frame.start_line else ""
    place = frame.file + line if frame.file else frame.module_label
    return BoxLabel(visible(frame.function), frame.kind, place)
