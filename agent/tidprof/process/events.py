"""What happens to address spaces. Times are CLOCK_MONOTONIC, in nanoseconds."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tidprof.process.mappings import Mapping


class Mapped(NamedTuple):
    time: int
    pid: int
    # Most of a host's records are about other processes, and are never decoded.
    decode: Callable[[], Mapping]


class Forked(NamedTuple):
    time: int
    pid: int
    parent: int


class Executed(NamedTuple):
    time: int
    pid: int


class Gap(NamedTuple):
    """Records were lost from `time` on."""

    time: int


Event: TypeAlias = Mapped | Forked | Executed | Gap
