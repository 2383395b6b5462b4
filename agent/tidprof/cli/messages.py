"""Progress and warnings, which go to stderr."""

import contextlib
import os
import sys

_CLEAR_LINE = "\r\x1b[K"


def is_interactive() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    _write(f"{_CLEAR_LINE if is_interactive() else ''}tidprof: {text}\n")


def show_progress(text: str) -> None:
    """One line that overwrites itself, on a terminal only."""
    if is_interactive():
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        _write(_CLEAR_LINE + text[: columns - 1])


def _write(text: str) -> None:
    # A terminal that has hung up must not cost the user their profile.
    with contextlib.suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()
