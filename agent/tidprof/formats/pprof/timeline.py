"""A timeline as three packed columns, in a field that other readers of pprof skip."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from tidprof.formats.pprof.protobuf import bytes_field, read_fields, read_packed, signed, varint
from tidprof.formats.pprof.schema import TimelineField
from tidprof.profile.model import Stack, Thread, Tick

_MASK_64 = 2**64 - 1


def encode(timeline: list[Tick], sample_numbers: Mapping[tuple[Thread, Stack], int]) -> bytes:
    steps = (after - before for before, after in pairwise([0, *(t.offset_ns for t in timeline)]))
    repeating = lru_cache(maxsize=4096)(varint)
    columns = {
        TimelineField.SAMPLES: (repeating(sample_numbers[t.thread, t.stack]) for t in timeline),
        TimelineField.OFFSET_STEPS: (varint(_zigzag(step)) for step in steps),
        TimelineField.NANOSECONDS: (repeating(tick.nanoseconds) for tick in timeline),
    }
    return b"".join(bytes_field(field, b"".join(values)) for field, values in columns.items())


def decode(message: bytes, samples: Sequence[tuple[Thread, Stack]]) -> Iterator[Tick]:
    columns = {field: read_packed(value) for field, value, _ in read_fields(message)}
    steps = (step >> 1 ^ -(step & 1) for step in columns[TimelineField.OFFSET_STEPS])
    for number, offset, nanoseconds in zip(
        columns[TimelineField.SAMPLES],
        accumulate(steps),
        columns[TimelineField.NANOSECONDS],
        strict=True,
    ):
        yield Tick(signed(offset & _MASK_64), signed(nanoseconds), *samples[number])


def _zigzag(step: int) -> int:
    """The CPUs' samples interleave, so small steps back are common."""
    step = signed(step & _MASK_64)
    return step << 1 ^ step >> 63
