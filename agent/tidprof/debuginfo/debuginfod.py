"""Downloads debug files by build id, from the servers in DEBUGINFOD_URLS."""

import http.client
import os
import tempfile
import time
import urllib.error
import urllib.request
from typing import BinaryIO
from urllib.parse import urlsplit

from tidprof import __version__
from tidprof.elf.file import ElfError, ElfFile
from tidprof.errors import UsageError
from tidprof.process.files import OpenFile
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# For one file, unless DEBUGINFOD_MAXSIZE says otherwise. A browser's is larger; few others are.
MAX_BYTES = 1 << 30
# For all files together, unless DEBUGINFOD_MAXTIME says otherwise.
MAX_SECONDS = 300
# A server may first have to unpack a package. DEBUGINFOD_TIMEOUT overrides it.
SILENCE_SECONDS = 90
_CHUNK_BYTES = 1 << 18
# What a setting of 0 stands for.
_NO_LIMIT = 1 << 62
# Sockets take no longer timeout.
_LONGEST_WAIT_SECONDS = 10**6


class _RefusedError(Exception):
    """This download is of no use, but the server's next one may be."""


class Debuginfod:
    def __init__(self) -> None:
        """Raises UsageError if the environment names no server, so make it before recording."""
        # Words such as "ima:enforcing" set a policy on signatures. Only build ids are checked here.
        words = os.environ.get("DEBUGINFOD_URLS", "").split()
        self._servers = [word for word in words if not word.startswith("ima:")]
        if not self._servers or not all(map(_is_web_address, self._servers)):
            raise UsageError(
                "--debuginfod needs http:// or https:// servers in DEBUGINFOD_URLS, without user "
                "names. sudo drops the variable unless given --preserve-env=DEBUGINFOD_URLS."
            )
        self._max_bytes = _setting("DEBUGINFOD_MAXSIZE", MAX_BYTES)
        self._silence_seconds = _setting("DEBUGINFOD_TIMEOUT", SILENCE_SECONDS)
        self._seconds_left: float = _setting("DEBUGINFOD_MAXTIME", MAX_SECONDS)
        self._fetched: dict[str, ElfFile | None] = {}

    def fetch(self, build_id: str, name: str, findings: Findings) -> ElfFile | None:
        """`name` is for messages. The file has no path, and goes with its last reference."""
        if build_id not in self._fetched:
            began = time.monotonic()
            self._fetched[build_id] = self._ask_servers(build_id, name, findings)
            self._seconds_left -= time.monotonic() - began
        return self._fetched[build_id]

    def _ask_servers(self, build_id: str, name: str, findings: Findings) -> ElfFile | None:
        deadline = time.monotonic() + self._seconds_left
        for server in list(self._servers):
            try:
                url = f"{server.rstrip('/')}/buildid/{build_id}/debuginfo"
                return self._download(url, build_id, deadline)
            except urllib.error.HTTPError as error:
                error.close()
                if error.code == http.HTTPStatus.NOT_FOUND:
                    continue
                cause = f"it answered with status {error.code}"
            except _RefusedError as error:
                cause = str(error)
            except (OSError, ValueError, http.client.HTTPException) as error:
                self._servers.remove(server)
                cause = f"{getattr(error, 'reason', error)}; it was not asked again"
            note = f"debuginfod at {urlsplit(server).netloc} gave nothing for {name}: {cause}."
            findings.problem("debuginfod_failed", printable(note))
        return None

    def _download(self, url: str, build_id: str, deadline: float) -> ElfFile:
        request = urllib.request.Request(url, headers={"User-Agent": f"tidprof/{__version__}"})
        timeout = min(self._silence_seconds, _time_left(deadline), _LONGEST_WAIT_SECONDS)
        with (
            urllib.request.urlopen(request, timeout=timeout) as response,
            tempfile.TemporaryFile() as file,
        ):
            self._copy(response, file, deadline)
            file.flush()
            source = OpenFile(os.dup(file.fileno()))
        try:
            elf = ElfFile(source)
        except ElfError:
            raise _RefusedError("what it sent is not an ELF file") from None
        if elf.build_id != build_id:
            raise _RefusedError("what it sent belongs to another build")
        return elf

    def _copy(self, response: http.client.HTTPResponse, file: BinaryIO, deadline: float) -> None:
        # `length` is what the server has announced and not yet sent.
        while file.tell() + (response.length or 0) <= self._max_bytes:
            if not (chunk := response.read1(_CHUNK_BYTES)):
                if response.length:
                    raise _RefusedError("the download was cut short")
                return
            file.write(chunk)
            _time_left(deadline)
        raise _RefusedError(f"the file is over {self._max_bytes:,} bytes (DEBUGINFOD_MAXSIZE)")


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("the time for downloads is up (DEBUGINFOD_MAXTIME)")
    return left


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and "@" not in parts.netloc


def _setting(variable: str, default: int) -> int:
    text = os.environ.get(variable, "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 16):
        raise UsageError(
            f"{variable} is '{printable(text)}'. Set it to a whole number, or unset it."
        )
    return (int(text) or _NO_LIMIT) if text else default
