"""A comparison as a red and blue flame graph, alone or on a page with its table."""

import base64
import hashlib
from collections.abc import Sequence

from tidprof.formats.svg import flame_tree
from tidprof.formats.svg import picture as svg_picture
from tidprof.formats.svg.flame_tree import Box
from tidprof.formats.svg.picture import Painted, text
from tidprof.formats.svg.script import SCRIPT
from tidprof.profile.comparison import Change, Comparison
from tidprof.profile.significance import real_changes

_NOISE_FILL = "#e3e5e9"
# The palest and the deepest of each colour. Dark ink can be read on all of them.
_GROWN = (255, 208, 200), (244, 96, 84)
_SHRUNK = (200, 220, 255), (92, 148, 244)
# Nobody reads further, and the terminal's table has --limit.
_MAX_TABLE_ROWS = 200

_PAGE_STYLE = """
body { font: 14px sans-serif; color: #1c2330; background: #fff; margin: 8px }
svg { width: 100%; height: auto }
table { border-collapse: collapse; margin: 10px }
th, td { padding: 2px 10px; text-align: right; white-space: nowrap; vertical-align: top }
th:last-child, td:last-child { text-align: left; white-space: normal; overflow-wrap: anywhere }
tbody tr:nth-child(odd) { background: #f4f5f7 }
.grown { color: #b3261e; font-weight: bold }
.shrunk { color: #1a56c4; font-weight: bold }
.noise { color: #666e7a }
"""


def render_svg(comparison: Comparison, captions: Sequence[str]) -> bytes:
    return svg_picture.document(_picture(comparison, captions))


def render_html(comparison: Comparison, captions: Sequence[str]) -> bytes:
    digest = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    headings = ("self before", "after", "change", "total before", "after", "change", "function")
    rows = [
        f"<tr>{_cells(function.own)}{_cells(function.total)}<td>{text(function.name)}</td></tr>"
        for function in comparison.functions[:_MAX_TABLE_ROWS]
    ]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>tidprof diff</title>',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"<style>{_PAGE_STYLE}</style>",
            _picture(comparison, captions),
            "<table><caption>Changes are in percentage points; ~ marks sampling noise.</caption>",
            f"<thead><tr>{''.join(f'<th>{heading}</th>' for heading in headings)}</tr></thead>",
            *rows,
            "</table></html>\n",
        ]
    ).encode()


def _cells(change: Change) -> str:
    style = "noise" if not change.is_real else "grown" if change.points > 0 else "shrunk"
    return (
        f"<td>{change.before:.1%}</td><td>{change.after:.1%}</td>"
        f'<td class="{style}">{change.marked}</td>'
    )


def _picture(comparison: Comparison, captions: Sequence[str]) -> str:
    boxes = flame_tree.boxes([comparison.before, comparison.after])
    pairs = [(min(box.shares[0], 1), min(box.shares[1], 1)) for box in boxes]
    verdicts = real_changes(pairs, comparison.sizes)
    changes = [Change(*pair, real) for pair, real in zip(pairs, verdicts, strict=True)]
    largest = max(abs(change.points) for change in changes)

    def painted(box: Box, change: Change) -> Painted:
        details = (
            f"{change.before:.2%} before, {change.after:.2%} after: {change.points:+.2f} points"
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
        [*captions, widths],
        legend,
        list(map(painted, boxes, changes)),
    )


def _blend(colours: Sequence[tuple[int, int, int]], depth: float) -> str:
    channels = (round(pale + (deep - pale) * depth) for pale, deep in zip(*colours, strict=True))
    return "#" + bytes(channels).hex()
