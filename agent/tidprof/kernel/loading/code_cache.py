"""Keeps bcc's output and the kernel's symbols between runs. Every failure is only a miss.

One goes into the kernel and the other tells its layout, so only the agent's user has access.
"""

import contextlib
import os
import stat
import zlib
from pathlib import Path

# There are 200 kB of code for each version and mode, and 5 MB of symbols for each boot.
_MAX_ENTRIES = 8
# This only adds a checksum. Unpacking would take longer than reading.
_STORED = 0


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError, zlib.error):
        directory = _directory()
        with open(directory / key, "rb") as file:
            if _is_ours_alone(directory.stat()) and _is_ours_alone(os.fstat(file.fileno())):
                return zlib.decompress(file.read())
    return None


def write(key: str, data: bytes) -> None:
    import tempfile

    with contextlib.suppress(OSError):
        directory = _directory()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_ours_alone(directory.stat()):
            return
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            file.write(zlib.compress(data, _STORED))
        os.replace(file.name, directory / key)
        for old in sorted(directory.iterdir(), key=os.path.getmtime)[:-_MAX_ENTRIES]:
            old.unlink()


def _directory() -> Path:
    if base := os.environ.get("CACHE_DIRECTORY"):  # from systemd
        return Path(base, "bpf")
    if os.geteuid() == 0:  # under sudo, HOME may be somebody else's
        return Path("/var/cache/tidprof-bpf")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tidprof-bpf")


def _is_ours_alone(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
