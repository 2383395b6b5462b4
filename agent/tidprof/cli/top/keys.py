"""Turns a terminal's bytes into keys: a printable character, or a name of several."""

import re

_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]?|\x1bO[A-Z]|.", re.DOTALL)
_NAMES = {
    "\r": "enter",
    "\n": "enter",
    "\t": "tab",
    "\x1b[Z": "tab",
    "\x1b": "escape",
    "\x7f": "backspace",
    "\b": "backspace",
    "\x15": "clear",
    "\x1b[5~": "page up",
    "\x1b[6~": "page down",
    "\x1b[1~": "home",
    "\x1b[7~": "home",
    "\x1b[4~": "end",
    "\x1b[8~": "end",
} | {
    f"\x1b{mode}{letter}": name
    for mode in "[O"
    for letter, name in zip("ABCDHF", ("up", "down", "right", "left", "home", "end"), strict=True)
}


def parse_keys(data: bytes) -> list[str]:
    """Sequences that mean nothing here are dropped whole."""
    found = _KEY.findall(data.decode(errors="ignore"))
    return [_NAMES.get(key, key) for key in found if key in _NAMES or key.isprintable()]
