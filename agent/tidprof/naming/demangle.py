"""Turns C++ and Rust symbol names into readable text."""

import importlib.util
import re
import time
import zlib
from collections import deque
from collections.abc import Callable
from pathlib import Path

from tidprof.naming import demangle_child
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable
from tidprof.support.helper_process import Helper, HelperProcess

# Template-heavy C++ reaches a few thousand bytes.
MAX_MANGLED_BYTES = 1 << 14
# Nobody reads more, and every output format carries each name.
MAX_SHOWN_BYTES = 4096
# The child limits its own CPU time. This covers its start on a loaded host, and a stopped child.
REPLY_TIMEOUT_SECONDS = 5.0
# New names come in bursts, and the child holds about 10 MB.
IDLE_SECONDS = 30.0
# Each lost child costs up to a third of a second, so a file full of bad names could stall the
# agent. After this many in one window, names stay mangled until the window has passed.
MAX_LOST_CHILDREN = 10
LOSS_WINDOW_SECONDS = 60.0

_MANGLED = re.compile(rb"_Z|_R[CMXYNI]")
_THINLTO_SUFFIX = re.compile(rb"\.llvm\.[0-9A-F]+")
_CLONE_SUFFIX = re.compile(rb" \((\.\w[\w.]*)\)\Z")
_RUST_LEGACY = re.compile(rb"_ZN([\w$.]+)17h[0-9a-f]{16}E(\.[\w.]+)?")
_RUST_LENGTH = re.compile(rb"[1-9][0-9]{0,4}")
_RUST_ESCAPE = re.compile(rb"\.\.|\$(?:[A-Z]{1,2}|u([0-9a-f]{1,5}))\$")
_RUST_ESCAPES = {
    b"..": b"::",
    b"$SP$": b"@",
    b"$BP$": b"*",
    b"$RF$": b"&",
    b"$LT$": b"<",
    b"$GT$": b">",
    b"$LP$": b"(",
    b"$RP$": b")",
    b"$C$": b",",
}


class Demangler:
    """Demangles names, in a helper process that a bad name may crash.

    For use by one thread. Results are not cached.

    The native demangler can crash or run away on a crafted name, so it runs in a child.
    """

    def __init__(self, findings: Findings, clock: Callable[[], float] = time.monotonic) -> None:
        self._findings = findings
        self._clock = clock
        self._child: HelperProcess | None = None
        self._last_used = 0.0
        self._losses: deque[float] = deque(maxlen=MAX_LOST_CHILDREN)

    def demangle(self, name: bytes) -> str:
        """Return printable text: the name as it is, if it is not mangled or cannot be decoded."""
        if _MANGLED.match(name):
            mangled, at_sign, tag = name.partition(b"@")
            if text := self._decode(_THINLTO_SUFFIX.sub(b"", mangled)):
                name = _CLONE_SUFFIX.sub(rb" [clone \1]", text) + at_sign + tag
        if len(name) > MAX_SHOWN_BYTES:  # the checksum keeps different names apart
            name = b"%s...[%08x]" % (name[: MAX_SHOWN_BYTES - 13], zlib.crc32(name))
        return printable(name)

    def close_if_idle(self) -> None:
        if self._clock() - self._last_used >= IDLE_SECONDS:
            self.close()

    def close(self) -> None:
        """End the child. The next name that needs one starts another."""
        child, self._child = self._child, None
        if child:
            child.close()

    def _decode(self, mangled: bytes) -> bytes:
        if len(mangled) <= MAX_MANGLED_BYTES:
            if text := _decode_rust_legacy(mangled):
                return text
            reply = self._ask_child(mangled)
            if reply.startswith((demangle_child.DEMANGLED, demangle_child.NOT_MANGLED)):
                return reply[1:]
        self._findings.problem("demangle_failed", "Some C++ or Rust names could not be demangled.")
        return b""

    def _ask_child(self, mangled: bytes) -> bytes:
        now = self._last_used = self._clock()
        if len(self._losses) == MAX_LOST_CHILDREN and now - self._losses[0] < LOSS_WINDOW_SECONDS:
            return b""
        reply = b""
        try:
            if self._child is None or self._child.has_ended():
                self.close()
                self._child = _start_child()
            reply = self._child.ask(mangled)
        except OSError:
            pass
        finally:
            # After an interrupt too, or a late reply would be taken for the next name's.
            if not reply:
                self._losses.append(now)
                self.close()
        return reply


def _start_child() -> HelperProcess:
    library = importlib.util.find_spec("pycxxfilt")
    if library is None or library.origin is None:
        raise FileNotFoundError("pycxxfilt")
    directory = Path(library.origin).absolute().parents[1]
    return HelperProcess(Helper(demangle_child.__name__, [str(directory)]), REPLY_TIMEOUT_SECONDS)


def _decode_rust_legacy(mangled: bytes) -> bytes:
    """Decode a path of length-prefixed parts that ends in a hash. Anything else gives nothing."""
    match = _RUST_LEGACY.fullmatch(mangled)
    if match is None:
        return b""
    path, at, parts = match[1], 0, []
    while length := _RUST_LENGTH.match(path, at):
        at = length.end() + int(length[0])
        part = path[length.end() : at]
        parts.append(_RUST_ESCAPE.sub(_unescape, part[1:] if part.startswith(b"_$") else part))
    if at != len(path):
        return b""
    return b"::".join(parts) + (b" (%s)" % match[2] if match[2] else b"")


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return chr(int(escape[1], 16)).encode(errors="replace")
    return _RUST_ESCAPES.get(escape[0], escape[0])
