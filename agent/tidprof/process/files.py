"""Opens files that a target names, without trusting it."""

import ctypes
import errno
import os
import stat
import struct
import weakref

_libc = ctypes.CDLL(None, use_errno=True)
_SYS_OPENAT2 = 437  # the same on every architecture
_RESOLVE_NO_MAGICLINKS = 0x02
_RESOLVE_IN_ROOT = 0x10
_KINDS = {stat.S_IFLNK: "a symbolic link", stat.S_IFIFO: "a FIFO", stat.S_IFDIR: "a directory"}


class RefusedFileError(OSError):
    """The file exists but must not be read. The message completes "it is ..."."""


class OpenFile:
    """A regular file, closed when the last reference goes.

    It is read with pread: a mapping would raise SIGBUS if the target truncated the file.
    """

    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)

    @property
    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes: fewer, or none, past the end or on an I/O error."""
        try:
            return os.pread(self.fd, size, offset)
        except (OSError, OverflowError):
            return b""


class Root:
    """A process's root directory, which stays usable after the process has gone."""

    def __init__(self, path: str) -> None:
        self._fd = os.open(path, os.O_PATH | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._fd)

    def open(self, path: bytes) -> OpenFile:
        """Open a regular file. Symbolic links are followed, but cannot leave this root."""
        return _open_for_reading(self._locate(path, 0), None)

    def open_owned(self, path: bytes, user_ids: frozenset[int]) -> OpenFile:
        """Open a regular file that is no symbolic link and belongs to `user_ids` or root."""
        return _open_for_reading(self._locate(path, os.O_NOFOLLOW), user_ids | {0})

    def _locate(self, path: bytes, flags: int) -> int:
        if b"\0" in path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        resolve = _RESOLVE_IN_ROOT | _RESOLVE_NO_MAGICLINKS
        how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC | flags, 0, resolve)
        fd: int = _libc.syscall(_SYS_OPENAT2, self._fd, path, how, ctypes.c_size_t(len(how)))
        if fd < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return fd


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
