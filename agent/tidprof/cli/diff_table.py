"""What `diff` prints."""

from collections.abc import Sequence
from typing import TextIO

from rich.text import Text

from tidprof.cli.terminal_report import PLAIN_WIDTH, console_for, print_lines
from tidprof.formats.labels import visible
from tidprof.profile.comparison import Change, Comparison
from tidprof.profile.quality import plural

_SHARE_WIDTH, _TIME_WIDTH, _CHANGE_WIDTH = 7, 8, 8


def print_comparison(
    comparison: Comparison, captions: Sequence[str], rows: int, file: TextIO
) -> None:
    console, functions = console_for(file), comparison.functions
    # A narrow terminal would have no room left for the names.
    own, total = _Columns(comparison, True), _Columns(comparison, console.width >= PLAIN_WIDTH)
    real = sum(function.own.is_real or function.total.is_real for function in functions)
    headings = own.headings + total.headings
    lines = [
        *map(Text, captions),
        Text(comparison.total.summary, "bold" if comparison.total.is_real else ""),
        Text(),
        Text(f"{own.title('self')}  {total.title('total')}", "bold"),
        Text(f"{headings}function", "bold"),
        *(
            Text.assemble(own.cells(each.own), total.cells(each.total), visible(each.name))
            for each in functions[:rows]
        ),
    ]
    if rest := functions[rows:]:
        lines.append(Text(" " * len(headings) + plural(len(rest), "more function"), "dim"))
    lines += [
        Text(),
        Text("Shares are of each profile's own total; changes are in percentage points."),
        Text(f"{plural(real, 'function')} changed by more than sampling noise; ~ marks the rest."),
    ]
    print_lines(console, lines, crop=file.isatty())


class _Columns:
    """Before, after and the change, for self time or for total time."""

    def __init__(self, comparison: Comparison, has_times: bool) -> None:
        self._comparison, self._has_times = comparison, has_times
        side = _SHARE_WIDTH + has_times * _TIME_WIDTH
        self.headings = f"{'before':>{side}}{'after':>{side}}{'change':>{_CHANGE_WIDTH}}  "

    def title(self, text: str) -> str:
        return f" {text} ".center(len(self.headings) - 2, "-")

    def cells(self, change: Change) -> Text:
        line = Text()
        for share, nanoseconds in zip(change[:2], self._comparison.times(change), strict=True):
            line.append(f"{share:{_SHARE_WIDTH}.1%}")
            if self._has_times:
                line.append(f"{_brief(nanoseconds):>{_TIME_WIDTH}}", "dim")
        style = "dim" if not change.is_real else "bold red" if change.points > 0 else "bold blue"
        return line.append(f"{change.marked:>{_CHANGE_WIDTH}}", style).append("  ")


def _brief(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    return f"{seconds:.{2 if seconds < 100 else 0}f} s"
