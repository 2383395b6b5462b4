"""What happens to address spaces, and the kernel's code. Times are CLOCK_MONOTONIC, in ns."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tidprof.process.mappings import Mapping


class Mapped(NamedTuple):
    """A process has mapped some code. The mapping is decoded only if it is needed."""

    time: int
    pid: int
    # Most of a host's records are about other processes, and are never decoded.
    decode: Callable[[], Mapping]


class Forked(NamedTuple):
    """A new process has been forked."""

    time: int
    pid: int
    parent: int


class Executed(NamedTuple):
    """A process has begun to run another program."""

    time: int
    pid: int


class KernelCode(NamedTuple):
    """The kernel has made or freed a piece of code, such as a BPF program."""

    time: int
    span: range
    name: bytes
    is_freed: bool


class Gap(NamedTuple):
    """Records were lost from `time` on."""

    time: int


Event: TypeAlias = Mapped | Forked | Executed | KernelCode | Gap
