"""Walks an output's path as a privileged program must: no stranger's link is followed."""

import errno
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

# The kernel's own limit for one path.
MAX_LINKS = 40

_LOOK_ONLY = os.O_PATH | os.O_NOFOLLOW


class ForeignFileError(OSError):
    """Another user put something in the output's way."""

    def __init__(self, what: str, name: str, uid: int) -> None:
        super().__init__(errno.EACCES, f"'{name}' is a {what} owned by another user (uid {uid})")


class Place(NamedTuple):
    """A name in an open directory, so that nothing above it can be swapped any more."""

    directory: int
    name: str
    # What is there now. A link only if it is one of /proc's, which name open files, not paths.
    status: os.stat_result | None


@contextmanager
def locate(path: str, trusted_uids: Collection[int]) -> Iterator[Place]:
    """Resolve `path`, following only the links that `trusted_uids` own. Raises `OSError`."""
    directory = os.open(".", os.O_PATH)
    pending = _components(path)
    links = 0
    try:
        while True:
            name = pending.pop()
            try:
                entry = os.open(name, _LOOK_ONLY, dir_fd=directory)
            except FileNotFoundError:
                if pending:
                    raise
                status = None
                break
            try:
                status = os.fstat(entry)
                in_proc = False
                if stat.S_ISLNK(status.st_mode):
                    if status.st_uid not in trusted_uids:
                        raise ForeignFileError("symbolic link", name, status.st_uid)
                    if not _is_in_proc(status):
                        links += 1
                        if links > MAX_LINKS:
                            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                        # Read through the descriptor, so that it is the link just checked.
                        pending += _components(os.readlink("", dir_fd=entry))
                        continue
                    in_proc = True
                if not pending:
                    break
                child = os.open(name, os.O_PATH, dir_fd=directory) if in_proc else os.dup(entry)
            finally:
                os.close(entry)
            os.close(directory)
            directory = child
        yield Place(directory, name, status)
    finally:
        os.close(directory)


def _components(path: str) -> list[str]:
    """Last first, ready to be popped."""
    names = [name or "." for name in reversed(path.split("/"))]
    if path.startswith("/"):
        names[-1] = "/"
    return names


def _is_in_proc(status: os.stat_result) -> bool:
    return status.st_dev == os.stat("/proc/self").st_dev
