"""A flame graph as a picture, for documents and tickets."""

import colorsys
import zlib

from tidprof.formats.svg import flame_tree
from tidprof.formats.svg import picture as svg_picture
from tidprof.formats.svg.flame_tree import Box
from tidprof.formats.svg.picture import Painted
from tidprof.profile.model import CodeKind, Profile
from tidprof.profile.quality import duration_text, headline, quality_line, total_quality

# Label, then hue, saturation and lightness, as in the HTML view.
_KINDS: dict[str, tuple[str, int, int, int]] = {
    CodeKind.NATIVE: ("native", 42, 88, 72),
    CodeKind.KERNEL: ("kernel", 14, 88, 74),
    CodeKind.JIT: ("JIT", 138, 46, 69),
    CodeKind.INTERPRETED: ("interpreted", 205, 76, 76),
    CodeKind.WAITING: ("waiting", 255, 60, 82),
    "root": ("", 220, 16, 87),
}


def render(profile: Profile) -> bytes:
    total = total_quality(profile)
    boxes = flame_tree.boxes([profile])

    def painted(box: Box) -> Painted:
        name, kind, place = box.function
        figures = f"{box.width:.2%}, {duration_text(round(box.width * total.sampled_ns))}"
        return Painted(box, _fill(kind, name), f"{figures}\n{place}".strip())

    kinds = {box.function.kind for box in boxes} - {"root"}
    labels = {kind: label for kind, (label, *_) in _KINDS.items()} | {"cut": "cut stack"}
    legend = {label: _fill(kind) for kind, label in labels.items() if kind in kinds}
    quality = "; ".join(verdict.text for verdict in quality_line(profile, total))
    captions = [f"Quality: {quality}", *profile.notes]
    picture = svg_picture.draw(headline(profile, total), captions, legend, [*map(painted, boxes)])
    return svg_picture.document(picture)


def _fill(kind: str, name: str = "") -> str:
    """The shade follows the name, which tells neighbours apart."""
    if kind == "cut":
        return svg_picture.CUT_FILL
    _, hue, saturation, lightness = _KINDS[kind]
    lightness += zlib.crc32(name.encode()) % 9 - 4 if name else 0
    channels = colorsys.hls_to_rgb(hue / 360, lightness / 100, saturation / 100)
    # Not every viewer of SVG knows hsl().
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
