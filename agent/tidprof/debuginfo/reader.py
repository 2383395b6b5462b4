"""Asks a child what one file's DWARF says of some addresses."""

import contextlib
import json
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tidprof.debuginfo import dwarf_child
from tidprof.debuginfo.places import DwarfFunction, Position
from tidprof.process.files import OpenFile
from tidprof.support.helper_loop import TOO_LONG
from tidprof.support.helper_process import Helper, HelperProcess

# For one module. Decompressing takes the most: about a second for each 200 MB.
MAX_SECONDS = 60.0
# Compressed sections are unpacked whole; those of a large C++ program need about half of this.
MAX_MEMORY_BYTES = 2 << 30
# No source file is this long, and every format can hold the number.
MAX_LINE = (1 << 31) - 1

_NO_FUNCTION = DwarfFunction(b"", b"", 0, 0)


class DetailError(Exception):
    """A file's DWARF cannot be read.

    The message completes "There is no source detail for MODULE: ...".
    """


class Scope(NamedTuple):
    """A function, and the place in it that an address stands for."""

    function: DwarfFunction
    file: bytes
    line: int


def read_dwarf(files: Sequence[OpenFile], addresses: Iterable[int]) -> dict[int, list[Scope]]:
    """`files` are the debug file and its supplement, if any. Scopes come outermost first."""
    descriptors = [file.fd for file in files]
    arguments = [str(value) for value in (MAX_SECONDS, MAX_MEMORY_BYTES, *descriptors)]
    try:
        child = HelperProcess(Helper(dwarf_child.__name__, arguments, descriptors), MAX_SECONDS)
        with contextlib.closing(child):
            session = _Session(child)
            return {address: session.scopes(address) for address in sorted(addresses)}
    except (OSError, ValueError):
        raise DetailError(
            f"its debug information is corrupt, or needs more than {MAX_SECONDS:g} s "
            f"or {MAX_MEMORY_BYTES >> 20} MB to read"
        ) from None


class _Session:
    def __init__(self, child: HelperProcess) -> None:
        self._child = child
        self._deadline = time.monotonic() + MAX_SECONDS
        self._functions = {0: _NO_FUNCTION}
        state = self._ask(dwarf_child.OPEN, 0)
        if state == dwarf_child.NO_LIBRARY:
            raise DetailError("libdw is missing. Install libdw1 (Debian, Ubuntu) or elfutils-libs")
        if state != dwarf_child.READY:
            raise DetailError(
                "libdw finds no code in its debug information. It is corrupt, too large, or "
                "compressed with zstd, which needs elfutils 0.189"
            )

    def scopes(self, address: int) -> list[Scope]:
        positions = (Position(*row) for row in self._ask(dwarf_child.POSITIONS, address) or [])
        return [Scope(self._function(at.function), at.file, _line(at.line)) for at in positions]

    def _function(self, key: int) -> DwarfFunction:
        if key not in self._functions:
            found = DwarfFunction(*(self._ask(dwarf_child.FUNCTION, key) or _NO_FUNCTION))
            self._functions[key] = found._replace(line=_line(found.line))
        return self._functions[key]

    def _ask(self, kind: bytes, number: int) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        reply = self._child.ask(b"%s%d" % (kind, number))
        if reply == TOO_LONG:
            return None
        value = json.loads(reply)
        return value if kind == dwarf_child.OPEN else _with_bytes(value)


def _with_bytes(value: object) -> object:
    if isinstance(value, list):
        return [_with_bytes(item) for item in value]
    return value.encode("latin-1") if isinstance(value, str) else value


def _line(number: int) -> int:
    return number if number <= MAX_LINE else 0
