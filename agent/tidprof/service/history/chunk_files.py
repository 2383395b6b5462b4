"""The history's files. docs/service.md describes the layout."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.service.target_slots import Group

MILLISECOND = 1_000_000
SUBDIRECTORY = "chunks"
_CHUNK_NAME = re.compile(r"(\d{1,16})-(\d{1,16})\.pb\.gz(\.partial)?", re.ASCII)
# An empty file. Without it, a target whose chunks were deleted would seem to have been idle.
_MARK_NAME = re.compile(r"deleted-until-(\d{1,16})", re.ASCII)
# The cap is on what the disk gives up, and a file takes whole blocks.
_BLOCK_SIZE = 4096


class Found(NamedTuple):
    """A chunk, or a mark, which has no start and no size."""

    group: Group
    start: int | None
    end: int
    size: int


def size_on_disk(size: int) -> int:
    return -(-size // _BLOCK_SIZE) * _BLOCK_SIZE


class ChunkFiles:
    """Writes and deletes the chunks in the history's directory.

    Claims the directory for this agent. Raises TidprofError.
    """

    def __init__(self, directory: str) -> None:
        self._root = os.path.join(directory, SUBDIRECTORY)
        self._claim: int | None = None
        try:
            os.makedirs(self._root, 0o700, exist_ok=True)
            self._claim = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.found_at_start = list(_scan(self._root, ()))
        except OSError as error:
            self.close()
            is_taken = isinstance(error, BlockingIOError)
            raise TidprofError(
                f"cannot keep the history in {self._root}: "
                f"{'another tidprof does' if is_taken else error.strerror}. "
                "Name another directory under [history]."
            ) from None

    def path(self, group: Group, start: int, end: int) -> str:
        name = f"{start // MILLISECOND}-{end // MILLISECOND}.pb.gz"
        return os.path.join(self._root, *group, name)

    def write(self, group: Group, start: int, end: int, data: bytes) -> None:
        path = self.path(group, start, end)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(f"{path}.partial", "wb", opener=open_private) as file:
            file.write(data)
        os.rename(f"{path}.partial", path)

    def delete(self, group: Group, start: int, end: int) -> None:
        for ending in ("", ".partial"):
            with contextlib.suppress(OSError):
                os.unlink(self.path(group, start, end) + ending)
        self._remove_empty_directories(group)

    def move_mark(self, group: Group, old: int | None, new: int | None) -> None:
        directory = os.path.join(self._root, *group)
        with contextlib.suppress(OSError):
            if new is not None:
                os.makedirs(directory, 0o700, exist_ok=True)
                path = f"{directory}/deleted-until-{new // MILLISECOND}"
                os.close(open_private(path, os.O_WRONLY | os.O_CREAT))
        with contextlib.suppress(OSError):
            if old is not None and old != new:
                os.unlink(f"{directory}/deleted-until-{old // MILLISECOND}")
        self._remove_empty_directories(group)

    def close(self) -> None:
        if self._claim is not None:
            os.close(self._claim)

    def _remove_empty_directories(self, group: Group) -> None:
        with contextlib.suppress(OSError):
            for depth in range(len(group), 0, -1):
                os.rmdir(os.path.join(self._root, *group[:depth]))


def _scan(directory: str, group: Group) -> Iterator[Found]:
    """Removes what a crash left half written. Files with other names are left alone."""
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            yield from _scan(entry.path, (*group, entry.name))
        elif match := _MARK_NAME.fullmatch(entry.name):
            yield Found(group, None, int(match[1]) * MILLISECOND, 0)
        elif (match := _CHUNK_NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
            if match[3]:
                with contextlib.suppress(OSError):
                    os.unlink(entry.path)
            else:
                start, end = int(match[1]) * MILLISECOND, int(match[2]) * MILLISECOND
                yield Found(group, start, end, size_on_disk(entry.stat().st_size))


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
