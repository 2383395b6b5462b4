"""Refuses kernels on which sampling is dangerous or cannot work, and says why."""

import contextlib
import os
import re
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel.loading import inputs as sources
from tidprof.kernel.loading.btf import Btf

OVERRIDE_VARIABLE = "TIDPROF_ALLOW_UNSAFE_KERNEL"
# From the first affected version up to the first with "mm: Fix copy_from_user_nofault()". There a
# read of user memory from an interrupt takes vmap_area_lock, which the interrupted code may hold.
_FREEZING = (((5, 19, 0), (6, 1, 36)), ((6, 2, 0), (6, 3, 10)))
# Only CONFIG_HARDENED_USERCOPY, which brings this function, takes that lock.
_HARDENED_USERCOPY = "__check_object_size"
_VERSION = r"(\d+)\.(\d+)\.?(\d*)"

Version = tuple[int, ...]


def check_kernel() -> None:
    if "[confidentiality]" in _read("/sys/kernel/security/lockdown"):
        raise TidprofError(
            "this kernel is in lockdown 'confidentiality', which forbids BPF to read kernel "
            "memory. Boot it with lockdown=integrity."
        )
    names = os.uname()
    version = upstream_version(names.release, names.version, _read("/proc/version_signature"))
    if not can_freeze(version) or os.environ.get(OVERRIDE_VARIABLE) == "1":
        return
    if Btf(sources.read_btf()).function_ids([_HARDENED_USERCOPY]):
        raise TidprofError(
            f"sampling can freeze this host: in Linux {'.'.join(map(str, version))}, reading a "
            "stack from an interrupt can deadlock on vmap_area_lock. Boot 6.1.36 or a later 6.1, "
            "or 6.3.10 or later. If your kernel has the patch 'mm: Fix "
            f"copy_from_user_nofault()', or you accept the risk, set {OVERRIDE_VARIABLE}=1."
        )


def upstream_version(release: str, build: str, ubuntu_signature: str) -> Version:
    """Debian and Ubuntu call every patch level 0 in the release, and give it elsewhere."""
    match = (
        re.search(rf"^Ubuntu \S+ {_VERSION}", ubuntu_signature)
        or re.search(rf"Debian (?:\d+:)?{_VERSION}", build)
        or re.match(_VERSION, release)
    )
    return tuple(int(part or 0) for part in match.groups()) if match else ()


def can_freeze(version: Version) -> bool:
    return any(first <= version < fixed for first, fixed in _FREEZING)


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text()
    return ""
