"""How a function looks on a terminal, in the reports and in `top`."""

from collections.abc import Iterable

from rich.text import Text

from tidprof.formats.labels import visible
from tidprof.profile.model import CodeKind, Frame

# Fits "libstdc++.so.6.0.30" and leaves half of 80 columns to the function's name.
MAX_MODULE_WIDTH = 20

KIND_STYLES = {
    CodeKind.KERNEL: "yellow",
    CodeKind.NATIVE: "",
    CodeKind.JIT: "green",
    CodeKind.INTERPRETED: "cyan",
    CodeKind.WAITING: "blue",
}


def function_text(frame: Frame) -> Text:
    text = Text.assemble((visible(frame.function), KIND_STYLES[frame.kind]))
    if frame.file:
        place = frame.file.rpartition("/")[2]
        text.append(f" {place}:{frame.start_line}" if frame.start_line else f" {place}", "dim")
    return text


def function_heading(frames: Iterable[Frame]) -> str:
    """For a column of `function_text`, whose lines are not where the time went."""
    has_lines = any(frame.file and frame.start_line for frame in frames)
    return "function, and its first line" if has_lines else "function"


def cell(text: str, width: int, style: str = "") -> Text:
    """Cut or padded to exactly `width` columns."""
    fitted = Text.assemble((text, style))
    fitted.truncate(width, overflow="ellipsis", pad=True)
    return fitted


def share(part: int, whole: int, width: int = 6) -> str:
    return f"{part / whole if whole else 0:{width}.1%}"
