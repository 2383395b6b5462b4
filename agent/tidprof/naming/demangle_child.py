"""Demangles names for `Demangler`, in a `Child`.

A request is a name. A reply is a status byte and, after DEMANGLED, the text.
"""

import sys

from tidprof.naming.child_loop import serve

DEMANGLED, NOT_MANGLED = b"+", b"-"

# A real name takes microseconds, and a few kilobytes.
MAX_CPU_SECONDS = 0.25
MAX_MEMORY_BYTES = 32 << 20


def main(library_directory: str) -> None:
    sys.path.append(library_directory)
    import pycxxfilt

    def answer(name: bytes) -> bytes:
        try:
            text = pycxxfilt.demangle(name.decode())
        except ValueError:
            text = None
        return NOT_MANGLED if text is None else DEMANGLED + text.encode()

    serve(answer, MAX_CPU_SECONDS, MAX_MEMORY_BYTES)
