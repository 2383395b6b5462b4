"""Draws boxes as an SVG flame graph, with the root at the top."""

from collections.abc import Sequence
from html import escape
from textwrap import shorten, wrap
from typing import NamedTuple
from unicodedata import east_asian_width

from tidprof.formats.svg.flame_tree import Box
from tidprof.formats.svg.script import SCRIPT, STYLE

CUT_FILL = "#ab212c"
WIDTH = 1200
_MARGIN = 10
_INNER_WIDTH = WIDTH - 2 * _MARGIN
_ROW = 18
# Of the 12-pixel monospace font.
_LETTER = 7.3
_CAPTION_LETTERS = 170


class Painted(NamedTuple):
    """A box with its colour and its tooltip."""

    box: Box
    fill: str
    # The tooltip, after the name.
    details: str


def text(raw: str) -> str:
    return escape(_allowed(raw))


def _allowed(raw: str) -> str:
    """`printable` lets through the two characters that XML forbids."""
    return raw.replace("\ufffe", r"\xef\xbf\xbe").replace("\uffff", r"\xef\xbf\xbf")


def document(picture: str) -> bytes:
    return f'<?xml version="1.0" encoding="utf-8"?>\n{picture}\n'.encode()


def draw(
    heading: str, captions: Sequence[str], legend: dict[str, str], boxes: Sequence[Painted]
) -> str:
    """An ``<svg>`` element. `legend` maps labels to fills."""
    lines = [line for caption in captions for line in wrap(caption, _CAPTION_LETTERS)]
    top = (len(lines) + 3) * _ROW
    height = top + (max(painted.box.depth for painted in boxes) + 1) * _ROW + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="flame" width="{WIDTH}" '
            f'height="{height}" viewBox="0 0 {WIDTH} {height}" '
            f'data-sizes="{_MARGIN} {_INNER_WIDTH} {_LETTER}">',
            f"<style>{STYLE}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            _line("heading", _MARGIN, 0, shorten(heading, _CAPTION_LETTERS)),
            *(_line("caption", _MARGIN, row, line) for row, line in enumerate(lines, 1)),
            *_legend(legend, len(lines) + 1),
            *(_box(painted, top) for painted in boxes),
            f"<script><![CDATA[{SCRIPT}]]></script>",
            "</svg>",
        ]
    )


def _line(style: str, x: float, row: int, words: str) -> str:
    return f'<text class="{style}" x="{x:g}" y="{(row + 1) * _ROW + 4}">{text(words)}</text>'


def _legend(legend: dict[str, str], row: int) -> list[str]:
    parts, x = [], _MARGIN
    for label, fill in legend.items():
        parts.append(f'<rect x="{x}" y="{row * _ROW + 12}" width="18" height="12" fill="{fill}"/>')
        parts.append(_line("caption", x + 22, row, label))
        x += 40 + 7 * len(label)
    return parts


def _box(painted: Painted, top: int) -> str:
    box, name = painted.box, _allowed(painted.box.function.name)
    x, y = _MARGIN + box.left * _INNER_WIDTH, top + box.depth * _ROW
    width = box.width * _INNER_WIDTH
    # Pale ink suits only the usual dark fill of a cut.
    style = "box cut" if painted.fill == CUT_FILL else "box"
    return (
        f'<g class="{style}" data-at="{box.depth} {box.left:.8f} {box.width:.8f}">'
        f"<title>{text(name)}\n{text(painted.details)}</title>"
        f'<rect x="{x:.2f}" y="{y}" width="{width - (width > 2):.2f}" height="{_ROW - 1}" '
        f'fill="{painted.fill}"/>'
        f'<text x="{x + 3:.2f}" y="{y + 13}">{text(_fitted(name, width))}</text></g>'
    )


def _fitted(name: str, width: float) -> str:
    room = int(width / _LETTER) - 1
    if not name.isascii():
        room -= sum(east_asian_width(letter) in "WF" for letter in name[: max(room, 0)])
    return name if len(name) <= room else "" if room < 3 else name[: room - 1] + "…"
