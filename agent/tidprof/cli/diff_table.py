"""What `diff` prints."""

from collections.abc import Sequence
from typing import TextIO

from rich.text import Text

from tidprof.cli.terminal_report import console_for, print_lines
from tidprof.formats.labels import visible
from tidprof.profile.comparison import Change, Comparison
from tidprof.profile.quality import plural

_HEADINGS = f"{'before':>7}{'after':>7}{'change':>8}  "


def print_comparison(
    comparison: Comparison, captions: Sequence[str], rows: int, file: TextIO
) -> None:
    functions = comparison.functions
    real = sum(function.own.is_real or function.total.is_real for function in functions)
    lines = [
        *map(Text, captions),
        Text(),
        Text(f"{' self ':-^22}  {' total ':-^22}", "bold"),
        Text(f"{_HEADINGS}{_HEADINGS}function", "bold"),
        *(
            Text.assemble(_cells(function.own), _cells(function.total), visible(function.name))
            for function in functions[:rows]
        ),
    ]
    if rest := functions[rows:]:
        lines.append(Text(" " * 2 * len(_HEADINGS) + plural(len(rest), "more function"), "dim"))
    lines += [
        Text(),
        Text("Shares are of each profile's own total; changes are in percentage points."),
        Text(f"{plural(real, 'function')} changed by more than sampling noise; ~ marks the rest."),
    ]
    print_lines(console_for(file), lines, crop=file.isatty())


def _cells(change: Change) -> Text:
    style = "dim" if not change.is_real else "bold red" if change.points > 0 else "bold blue"
    figures = f"{change.before:7.1%}{change.after:7.1%}"
    return Text.assemble(figures, (f"{change.marked:>8}", style), "  ")
