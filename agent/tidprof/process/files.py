"""Opens files that a target names, without trusting it."""

import errno
import os
import stat
import weakref
from collections.abc import Sequence

from tidprof.process.mounts import RemoteMount

# The kernel's own limit.
_MAX_LINKS = 40
# Each directory on the way holds a descriptor.
_MAX_DEPTH = 128
_KINDS = {stat.S_IFLNK: "a symbolic link", stat.S_IFIFO: "a FIFO", stat.S_IFDIR: "a directory"}


class RefusedFileError(OSError):
    """The file exists but must not be read. The message completes "it is ..."."""


class RemoteFileError(OSError):
    """The path leads into a mount that may hang."""

    def __init__(self, device: int) -> None:
        self.device = device


class OpenFile:
    """A regular file, closed when the last reference goes.

    It is read with pread: a mapping would raise SIGBUS if the target truncated the file.
    """

    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)

    @property
    def size(self) -> int:
        return self.status().st_size

    def status(self) -> os.stat_result:
        return os.fstat(self.fd)

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes: fewer, or none, past the end or on an I/O error."""
        try:
            return os.pread(self.fd, size, offset)
        except (OSError, OverflowError):
            return b""


class Root:
    """A process's root directory, which stays usable after the process has gone."""

    def __init__(self, path: str, remote_mounts: Sequence[RemoteMount] = ()) -> None:
        self.fd = os.open(path, os.O_PATH | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self.fd)
        self.remote_mounts = remote_mounts

    def remote_devices(self) -> set[int]:
        return {mount.device for mount in self.remote_mounts}

    def open(self, path: bytes, may_block: bool = False) -> OpenFile:
        """Open a regular file. Symbolic links are followed, but cannot leave this root.

        Unless it may block, it raises RemoteFileError before it touches a remote mount.
        """
        return _open_for_reading(self._locate(path, True, may_block), None)

    def open_owned(self, path: bytes, user_ids: frozenset[int]) -> OpenFile:
        """Open a regular file that is no symbolic link and belongs to `user_ids` or root.

        It raises RemoteFileError before it touches a remote mount.
        """
        return _open_for_reading(self._locate(path, False, False), user_ids | {0})

    def names_in(self, path: bytes) -> list[str]:
        """The names in a directory. It raises RemoteFileError before it touches a remote mount."""
        descriptor = self._locate(path, True, False)
        try:
            return os.listdir(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)

    def _locate(self, path: bytes, follows_last_link: bool, may_block: bool) -> int:
        """One name at a time. openat2 could do this, but systemd's DynamicUser forbids it."""
        avoided = {} if may_block else {mount.path: mount.device for mount in self.remote_mounts}
        if b"\0" in path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        remaining, trail, links = path.split(b"/")[::-1], [self.fd], 0
        places = [b""]
        try:
            while remaining:
                name = remaining.pop()
                if name == b".." and len(trail) > 1:
                    os.close(trail.pop())
                if name in (b"", b".", b".."):
                    continue
                places[len(trail) :] = [places[len(trail) - 1] + b"/" + name]
                for place in avoided.keys() & places[-2:]:
                    raise RemoteFileError(avoided[place])
                trail.append(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=trail[-1]))
                is_link = stat.S_ISLNK(os.fstat(trail[-1]).st_mode)
                if is_link and (remaining or follows_last_link):
                    if (links := links + 1) > _MAX_LINKS:
                        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                    destination = os.readlink(b"", dir_fd=trail[-1])
                    remaining += destination.split(b"/")[::-1]
                    _close_all(trail, keep=1 if destination.startswith(b"/") else len(trail) - 1)
                if len(trail) > _MAX_DEPTH:
                    raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
            return os.dup(trail[-1])
        finally:
            _close_all(trail, keep=1)


def _close_all(descriptors: list[int], keep: int) -> None:
    while len(descriptors) > keep:
        os.close(descriptors.pop())


def open_proc_link(path: str, user_ids: frozenset[int] | None = None) -> OpenFile:
    """Open the regular file behind one of /proc's links, such as ``map_files/...``."""
    owners = None if user_ids is None else user_ids | {0}
    return _open_for_reading(os.open(path, os.O_PATH), owners)


def _open_for_reading(path_fd: int, owners: frozenset[int] | None) -> OpenFile:
    # Merely opening a FIFO or a device has effects, so look through O_PATH first.
    try:
        found = os.fstat(path_fd)
        if not stat.S_ISREG(found.st_mode):
            raise RefusedFileError(_KINDS.get(stat.S_IFMT(found.st_mode), "not a regular file"))
        if owners is not None and found.st_uid not in owners:
            raise RefusedFileError(f"owned by another user (uid {found.st_uid})")
        return OpenFile(os.open(f"/proc/self/fd/{path_fd}", os.O_RDONLY | os.O_NONBLOCK))
    finally:
        os.close(path_fd)
