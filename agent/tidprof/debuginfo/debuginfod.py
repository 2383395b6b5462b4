"""Gets debug files by build id through elfutils' libdebuginfod, which downloads and caches them."""

import contextlib
import ctypes
import errno
import math
import os
import threading
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from tidprof.elf.file import ElfError, ElfFile
from tidprof.errors import TidprofError, UsageError
from tidprof.process.files import OpenFile
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# For one file, unless DEBUGINFOD_MAXSIZE says otherwise. A browser's is larger; few others are.
MAX_BYTES = 1 << 30
# For all files together, unless DEBUGINFOD_MAXTIME says otherwise.
MAX_SECONDS = 300
# The library does not tell a missing file from a server's error or a broken transfer.
_NOT_SENT = "no server had the file, or sent all of it"
_LIBRARY = "libdebuginfod.so.1"
# debuginfod_progressfn_t in debuginfod.h. It gets the bytes so far, and stops a download with 1.
_Progress = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_long, ctypes.c_long)


class Debuginfod:
    """Asks the servers in DEBUGINFOD_URLS, within limits, and checks what they send."""

    def __init__(self) -> None:
        """Raises TidprofError if no server could be asked, so make it before recording."""
        # Words such as "ima:enforcing" set a policy on signatures. Only build ids are checked here.
        words = os.environ.get("DEBUGINFOD_URLS", "").split()
        self._servers = [word for word in words if not word.startswith("ima:")]
        if not self._servers or not all(map(_is_web_address, self._servers)):
            raise UsageError(
                "--debuginfod needs http:// or https:// servers in DEBUGINFOD_URLS, without user "
                "names. sudo drops the variable unless given --preserve-env=DEBUGINFOD_URLS."
            )
        self._max_bytes = _setting("DEBUGINFOD_MAXSIZE", MAX_BYTES)
        self._seconds_left: float = _setting("DEBUGINFOD_MAXTIME", MAX_SECONDS) or math.inf
        self._fetched: dict[str, ElfFile | None] = {}
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError:
            raise TidprofError(
                f"--debuginfod needs {_LIBRARY}. Install it: 'apt install libdebuginfod1' or "
                "'dnf install elfutils-debuginfod-client'."
            ) from None
        self._library.debuginfod_begin.restype = ctypes.c_void_p

    def fetch(self, build_id: str, name: str, findings: Findings) -> ElfFile | None:
        """`name` is for messages."""
        if build_id not in self._fetched:
            began = time.monotonic()
            self._fetched[build_id], cause = self._download(build_id, began + self._seconds_left)
            self._seconds_left -= time.monotonic() - began
            note = printable(f"debuginfod gave nothing for {name}: {cause}.")
            if cause == _NOT_SENT:
                findings.note(note)
            elif cause:
                findings.problem("debuginfod_failed", note)
        return self._fetched[build_id]

    def _download(self, build_id: str, deadline: float) -> tuple[ElfFile | None, str]:
        """The file, or else why there is none."""
        too_large = f"the file is over {self._max_bytes:,} bytes (DEBUGINFOD_MAXSIZE)"
        path, results, stops = ctypes.c_char_p(), list[int](), list[str]()

        def should_stop(_client: int, received: int, _total: int) -> bool:
            if 0 < self._max_bytes < received:
                stops.append(too_large)
            elif time.monotonic() > deadline:
                stops.append("the time for downloads is up (DEBUGINFOD_MAXTIME)")
            return bool(stops)

        # In a thread, so that Ctrl-C is not lost inside the library's calls back.
        query = threading.Thread(
            target=lambda: results.append(self._query(build_id, should_stop, path)), daemon=True
        )
        query.start()
        query.join()
        if (descriptor := results[0]) < 0:
            causes = {errno.ENOENT: _NOT_SENT, errno.EFBIG: too_large}
            return None, stops[0] if stops else causes.get(-descriptor, os.strerror(-descriptor))
        cause = "what it sent belongs to another build"
        try:
            if (elf := ElfFile(OpenFile(descriptor))).build_id == build_id:
                return elf, ""
        except ElfError:
            cause = "what it sent is not an ELF file"
        with contextlib.suppress(OSError):
            os.unlink(path.value or b"")  # or the cache would give it again
        return None, cause

    def _query(
        self, build_id: str, should_stop: Callable[[int, int, int], bool], path: ctypes.c_char_p
    ) -> int:
        """A descriptor of the file in the cache, or a negative error number."""
        # The library takes its settings from the environment alone.
        os.putenv("DEBUGINFOD_URLS", " ".join(self._servers))
        os.putenv("DEBUGINFOD_MAXSIZE", str(self._max_bytes))
        os.unsetenv("DEBUGINFOD_MAXTIME")
        library, progress = self._library, _Progress(should_stop)
        client = ctypes.c_void_p(library.debuginfod_begin())
        if not client:
            return -errno.ENOMEM
        try:
            library.debuginfod_set_progressfn(client, progress)
            find = library.debuginfod_find_debuginfo
            return int(find(client, build_id.encode(), 0, ctypes.byref(path)))
        finally:
            library.debuginfod_end(client)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and "@" not in parts.netloc


def _setting(variable: str, default: int) -> int:
    """0 stands for no limit."""
    text = os.environ.get(variable, "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 16):
        raise UsageError(
            f"{variable} is '{printable(text)}'. Set it to a whole number, or unset it."
        )
    return int(text) if text else default
