"""Where a result goes: checked before sampling, written whole or not at all."""

import errno
import fcntl
import os
import select
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tidprof.errors import TidprofError
from tidprof.files.endings import STDOUT
from tidprof.files.output_path import ForeignFileError, Place, locate
from tidprof.profile.text import printable

_FREE_SPACE = "Free some space, or choose a path on another file system."
_GET_PERMISSION = "Choose a path that you may write to."
_EXPLANATIONS = {
    errno.ENOENT: "its directory does not exist. Create it, or choose another path.",
    errno.ENOTDIR: "part of the path is not a directory. Choose another path.",
    errno.EISDIR: "it is a directory. Name a file inside it.",
    errno.EROFS: "the file system is read-only. Choose a path on a writable one.",
    errno.EACCES: f"permission denied. {_GET_PERMISSION}",
    errno.EPERM: f"permission denied. {_GET_PERMISSION}",
    errno.ENOSPC: f"the disk is full. {_FREE_SPACE}",
    errno.EDQUOT: f"the disk quota is used up. {_FREE_SPACE}",
    errno.EFBIG: "it would pass the limit on a file's size. Raise that with `ulimit -f`.",
    errno.EBADF: "it is not open for writing. Redirect it, or name a file.",
}


class Destination:
    """A path that proved writable. `owner` is the (uid, gid) to be given the file."""

    def __init__(self, path: str, owner: tuple[int, int] | None) -> None:
        self.path = path
        self._owner = owner
        self._trusted_uids = {0, os.geteuid(), *([owner[0]] if owner else [])}
        with self._located() as place:
            if isinstance(place, int):
                if fcntl.fcntl(place, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                    raise _failure(errno.EBADF)
                return
            # A FIFO is not opened to find out: closing it again would end its reader.
            if place.status and not _may_write(place):
                read_only = os.statvfs(place.directory).f_flag & os.ST_RDONLY
                raise _failure(errno.EROFS if read_only else errno.EACCES)
            if _is_replaceable(place):
                with self._temporary_file(place, b"\0"):
                    pass

    def write(self, data: bytes) -> None:
        with self._located() as place:
            if isinstance(place, int):
                _write_to_reader(place, data)
            elif _is_replaceable(place):
                with self._temporary_file(place, data) as name:
                    os.rename(
                        name, place.name, src_dir_fd=place.directory, dst_dir_fd=place.directory
                    )
            else:
                _write_in_place(place, data)

    @contextmanager
    def _located(self) -> Iterator[Place | int]:
        """Yield a place or one of our own descriptors, and explain whatever goes wrong with it."""
        try:
            if self.path == STDOUT:
                yield 1
                return
            with locate(self.path, self._trusted_uids) as place:
                if place.status and _is_own_descriptor(place):
                    # Opened again, a redirected stdout would get an offset of its own.
                    yield int(place.name)
                    return
                if place.status:
                    self._check_type(place.name, place.status)
                yield place
        except OSError as error:
            shown = "stdout" if self.path == STDOUT else f"'{self.path}'"
            raise TidprofError(printable(f"cannot write {shown}: {_explain(error)}")) from error

    def _check_type(self, name: str, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            raise _failure(errno.EISDIR)
        if stat.S_ISSOCK(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise OSError(errno.EINVAL, "it is a socket or a disk")
        if stat.S_ISFIFO(status.st_mode) and status.st_uid not in self._trusted_uids:
            raise ForeignFileError("FIFO", name, status.st_uid)

    @contextmanager
    def _temporary_file(self, place: Place, data: bytes) -> Iterator[str]:
        """Yield the name of a finished file beside `place`; remove it unless it was renamed."""
        name = f".tidprof-{os.urandom(8).hex()}.tmp"
        mode = place.status.st_mode & 0o777 if place.status else 0o666
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(name, flags, mode, dir_fd=place.directory)
        try:
            try:
                _write_all(descriptor, data)
                # FAT and root-squashed NFS refuse these, and the profile matters more.
                with suppress(PermissionError):
                    if place.status:
                        os.fchmod(descriptor, mode)
                    if self._owner:
                        os.fchown(descriptor, *self._owner)
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            yield name
        finally:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=place.directory)


def _is_replaceable(place: Place) -> bool:
    return place.status is None or stat.S_ISREG(place.status.st_mode)


def _is_own_descriptor(place: Place) -> bool:
    own = os.stat("/proc/self/fd")
    return place.name.isdigit() and os.path.samestat(os.fstat(place.directory), own)


def _may_write(place: Place) -> bool:
    assert place.status
    directory = os.fstat(place.directory)
    may_rename = not directory.st_mode & stat.S_ISVTX or os.geteuid() in (
        0,
        directory.st_uid,
        place.status.st_uid,
    )
    if _is_replaceable(place) and not may_rename:
        return False
    return os.access(place.name, os.W_OK, dir_fd=place.directory, effective_ids=True)


def _write_in_place(place: Place, data: bytes) -> None:
    assert place.status
    is_link = stat.S_ISLNK(place.status.st_mode)
    flags = os.O_WRONLY | os.O_NOCTTY | (os.O_APPEND if is_link else os.O_NOFOLLOW)
    descriptor = os.open(place.name, flags, dir_fd=place.directory)
    try:
        if not is_link and not os.path.samestat(os.fstat(descriptor), place.status):
            raise OSError(errno.ESTALE, "it was replaced while being opened")
        _write_to_reader(descriptor, data)
    finally:
        os.close(descriptor)


def _write_to_reader(descriptor: int, data: bytes) -> None:
    # A reader such as `head` may leave once it has what it wants.
    with suppress(BrokenPipeError):
        if sys.stdout:
            sys.stdout.flush()
        _write_all(descriptor, data)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            # A launched command shares our stdout, and node leaves it non-blocking.
            writable = select.poll()
            writable.register(descriptor, select.POLLOUT)
            writable.poll()


def _failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _explain(error: OSError) -> str:
    if isinstance(error, ForeignFileError):
        return f"{error.strerror}. Remove it, or choose another path."
    return _EXPLANATIONS.get(error.errno or 0, f"{error.strerror}. Choose another path.")
