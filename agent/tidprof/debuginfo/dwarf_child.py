"""Reads one file's DWARF for `read_dwarf`, in a `HelperProcess`.

A request is a kind byte and a decimal number. A reply is JSON, with bytes as Latin-1 text.
"""

import json
import os

from tidprof.debuginfo.dwarf import Dwarf
from tidprof.debuginfo.libdw import Libdw
from tidprof.support.helper_loop import serve

OPEN, POSITIONS, FUNCTION = b"o", b"p", b"f"
READY, UNREADABLE, NO_LIBRARY = "ready", "unreadable", "no library"


def main(cpu_seconds: str, memory_bytes: str, *descriptors: str) -> None:
    files = [int(number) for number in descriptors]
    try:
        dwarf = Dwarf(Libdw(files[0], files[1] if files[1:] else None))
    except (OSError, AttributeError):
        dwarf = None
    # libdw maps the files, which takes address space but no memory.
    mapped_bytes = sum(os.fstat(file).st_size for file in files)

    def answer(request: bytes) -> bytes:
        reply = NO_LIBRARY if dwarf is None else _look_up(dwarf, request[:1], int(request[1:]))
        return json.dumps(reply, default=lambda text: text.decode("latin-1")).encode()

    serve(answer, float(cpu_seconds), int(memory_bytes) + mapped_bytes)


def _look_up(dwarf: Dwarf, kind: bytes, number: int) -> object:
    if kind == OPEN:
        return READY if dwarf.is_readable() else UNREADABLE
    return dwarf.positions(number) if kind == POSITIONS else dwarf.function(number)
