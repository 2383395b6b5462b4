"""Demangles names for `Demangler`, in a `HelperProcess`.

A request is a name. A reply is a status byte and, after DEMANGLED, the text.
"""

import ctypes
import sys
from collections.abc import Callable

from tidprof.support.helper_loop import serve

DEMANGLED, NOT_MANGLED = b"+", b"-"

# A real name takes microseconds, and a few kilobytes.
MAX_CPU_SECONDS = 0.25
MAX_MEMORY_BYTES = 32 << 20


def main(library_directory: str) -> None:
    sys.path.append(library_directory)
    import pycxxfilt

    second_try = _load_gnu_demangler()

    def answer(name: bytes) -> bytes:
        try:
            text = pycxxfilt.demangle(name.decode())
        except ValueError:
            text = None
        decoded = second_try(name) if text is None else text.encode()
        return DEMANGLED + decoded if decoded else NOT_MANGLED

    serve(answer, MAX_CPU_SECONDS, MAX_MEMORY_BYTES)


def _load_gnu_demangler() -> Callable[[bytes], bytes]:
    """pycxxfilt is LLVM's, and refuses the way in which GCC spells some template expressions."""
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda _: b""
    function = library["__cxa_demangle"]
    function.restype = ctypes.c_void_p

    def demangle(name: bytes) -> bytes:
        pointer = ctypes.c_void_p(function(name, None, None, None))
        text = ctypes.string_at(pointer) if pointer else b""
        library.free(pointer)
        return text

    return demangle
