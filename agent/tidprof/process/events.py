"""What happens to address spaces, and the kernel's code. Times are CLOCK_MONOTONIC, in ns."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tidprof.process.mappings import Mapping


class Mapped(NamedTuple):
    """A process has mapped some code."""

    time: int
    pid: int
    mapping: Mapping


class Forked(NamedTuple):
    """A new process has been forked."""

    time: int
    pid: int
    parent: int


class Executed(NamedTuple):
    """A process has begun to run another program."""

    time: int
    pid: int


ProcessEvent: TypeAlias = Mapped | Forked | Executed


class Undecoded(NamedTuple):
    """Processes' events from one read of one ring, up to `time`.

    Most of a host's are about processes that nobody has chosen, and are never decoded.
    """

    time: int
    size: int
    # By process id: where its records are, in order.
    positions: dict[int, list[int]]
    decode: Callable[[int], ProcessEvent]


class KernelCode(NamedTuple):
    """The kernel has made or freed a piece of code, such as a BPF program."""

    time: int
    span: range
    name: bytes
    is_freed: bool


class Gap(NamedTuple):
    """Records were lost from `time` on."""

    time: int


Event: TypeAlias = Undecoded | KernelCode | Gap
