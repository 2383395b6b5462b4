"""A comparison as a red and blue flame graph in SVG."""

from collections.abc import Sequence

from tidprof.formats.svg import flame_tree
from tidprof.formats.svg import picture as svg_picture
from tidprof.formats.svg.flame_tree import Box
from tidprof.formats.svg.picture import Painted
from tidprof.profile.comparison import Change, Comparison
from tidprof.profile.quality import duration_text
from tidprof.profile.significance import real_changes

_NOISE_FILL = "#e3e5e9"
# The palest and the deepest of each colour. Dark ink can be read on all of them.
_GROWN = (255, 208, 200), (244, 96, 84)
_SHRUNK = (200, 220, 255), (92, 148, 244)


def render(comparison: Comparison, captions: Sequence[str]) -> bytes:
    return svg_picture.document(_picture(comparison, captions))


def _picture(comparison: Comparison, captions: Sequence[str]) -> str:
    boxes = flame_tree.boxes([comparison.before, comparison.after])
    pairs = [(min(box.shares[0], 1), min(box.shares[1], 1)) for box in boxes]
    verdicts = real_changes(pairs, comparison.sizes)
    changes = [Change(*pair, real) for pair, real in zip(pairs, verdicts, strict=True)]
    largest = max(abs(change.points) for change in changes)

    def painted(box: Box, change: Change) -> Painted:
        before, after = map(duration_text, comparison.times(change))
        details = (
            f"{change.before:.2%} ({before}) before, {change.after:.2%} ({after}) after: "
            f"{change.points:+.2f} points"
        )
        if not change.is_real:
            return Painted(box, _NOISE_FILL, f"{details}, within sampling noise")
        colours = _GROWN if change.points > 0 else _SHRUNK
        return Painted(box, _blend(colours, abs(change.points) / largest), details)

    legend = {
        "larger share": _blend(_GROWN, 1),
        "smaller share": _blend(_SHRUNK, 1),
        "within sampling noise": _NOISE_FILL,
    }
    widths = "A width is the mean of the two shares, so code that is new or gone is drawn too."
    return svg_picture.draw(
        "Change in each call path's share of the time",
        [*captions, comparison.total.summary, widths],
        legend,
        list(map(painted, boxes, changes)),
    )


def _blend(colours: Sequence[tuple[int, int, int]], depth: float) -> str:
    channels = (round(pale + (deep - pale) * depth) for pale, deep in zip(*colours, strict=True))
    return "#" + bytes(channels).hex()
