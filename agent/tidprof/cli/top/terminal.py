"""Takes the terminal over, and gives it back as it was."""

import contextlib
import os
import select
import signal
import sys
import termios
import tty
from types import FrameType
from typing import Any, Self

from rich.console import Console
from rich.text import Text

from tidprof.cli.top.keys import parse_keys

KEYBOARD = 0
# The alternate screen, no cursor, no wrapping; and the reverse.
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
# The kernel holds no more input than this.
_MAX_INPUT_BYTES = 4096


class Terminal:
    """The user's terminal, while `top` draws on it and reads its keys."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stdout, force_terminal=True)
        self._modes: list[Any] | None = None
        self._signals: set[int] = set()
        self._handlers: dict[int, Any] = {}
        self.is_gone = False

    def __enter__(self) -> Self:
        self._take()
        for number in (signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT):
            self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        self._give_back()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def size(self) -> tuple[int, int]:
        try:
            columns, lines = os.get_terminal_size(sys.stdout.fileno())
        except OSError:
            columns = lines = 0
        return columns or 80, lines or 24

    def handle_signals(self) -> bool:
        """Return whether the screen must be drawn again."""
        signals, self._signals = self._signals, set()
        if signal.SIGTSTP in signals:
            self._give_back()
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self._note)
        if signals - {signal.SIGWINCH}:
            self._take()
        return bool(signals)

    def read_keys(self, wait_seconds: float) -> list[str]:
        if not select.select([KEYBOARD], [], [], wait_seconds)[0]:
            return []
        try:
            data = os.read(KEYBOARD, _MAX_INPUT_BYTES)
        except OSError:
            data = b""
        self.is_gone |= not data
        return parse_keys(data)

    def draw(self, lines: list[Text]) -> None:
        with self._console.capture() as capture:
            self._console.print(Text("\n").join(lines), soft_wrap=True, end="")
        rows = enumerate(capture.get().split("\n"), 1)
        # One write, each line erased just before its text, so nothing flickers.
        self._write("".join(f"\x1b[{number};1H\x1b[K{row}" for number, row in rows))

    def _take(self) -> None:
        with contextlib.suppress(termios.error):
            # In the background this waits, so that the modes saved are not a shell's editor's.
            termios.tcdrain(KEYBOARD)
            self._modes = self._modes or termios.tcgetattr(KEYBOARD)
            tty.setcbreak(KEYBOARD, termios.TCSADRAIN)
        self._write(_ENTER)

    def _give_back(self) -> None:
        self._write(_LEAVE)
        if self._modes is not None:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(KEYBOARD, termios.TCSAFLUSH, self._modes)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        self._signals.add(number)

    def _write(self, text: str) -> None:
        data = text.encode(sys.stdout.encoding, "replace")
        try:
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]
        except OSError:
            self.is_gone = True
