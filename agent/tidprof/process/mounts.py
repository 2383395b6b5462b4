"""Tells which of a process's mounts are served from elsewhere, and so may never answer."""

import os
import re
from typing import NamedTuple

from tidprof.process import procfs

_REMOTE = re.compile(
    rb"^\d+ \d+ (\d+):(\d+) \S+ (\S+) .* - "
    rb"(?:fuse|fuse\.\S*|fuseblk|virtiofs|nfs4?|cifs|smb3|9p|ceph|afs|lustre|gpfs|beegfs) ",
    re.MULTILINE,
)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2})")


class HungMountError(OSError):
    """A mount has not answered in time."""

    def __init__(self) -> None:
        super().__init__(0, "its mount does not answer")


class RemoteMount(NamedTuple):
    """A mount that another machine or process serves."""

    device: int
    # As the process sees it. The root is empty.
    path: bytes


def remote_mounts(pid: int) -> list[RemoteMount]:
    """This asks nothing of the mounts themselves."""
    text = procfs.read_file(pid, "mountinfo") or b""
    return [
        RemoteMount(os.makedev(int(major), int(minor)), _unescape(path).rstrip(b"/"))
        for major, minor, path in _REMOTE.findall(text)
    ]


def _unescape(path: bytes) -> bytes:
    return _ESCAPE.sub(lambda digits: bytes([int(digits[1], 8)]), path)
