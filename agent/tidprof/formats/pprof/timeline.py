"""A timeline as three packed columns, in a field that other readers of pprof skip."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from tidprof.formats.pprof import messages
from tidprof.profile.model import Stack, Thread, Tick


def encode(timeline: list[Tick], sample_numbers: Mapping[tuple[Thread, Stack], int]) -> bytes:
    offsets = [0, *(tick.offset_ns for tick in timeline)]
    columns = messages.Timeline(
        sample=[sample_numbers[tick.thread, tick.stack] for tick in timeline],
        offset_step=[_wrapped(after - before) for before, after in pairwise(offsets)],
        nanoseconds=[tick.nanoseconds for tick in timeline],
    )
    return bytes(columns.SerializeToString())


def decode(message: bytes, samples: Sequence[tuple[Thread, Stack]]) -> Iterator[Tick]:
    columns = messages.Timeline.FromString(message)
    rows = zip(columns.sample, accumulate(columns.offset_step), columns.nanoseconds, strict=True)
    return (Tick(_wrapped(offset), ns, *samples[number]) for number, offset, ns in rows)


def _wrapped(number: int) -> int:
    """As a signed number of 64 bits."""
    return (number + 2**63) % 2**64 - 2**63
