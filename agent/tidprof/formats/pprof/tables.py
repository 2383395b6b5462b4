"""The top level of a pprof file, which is the same whoever wrote it."""

from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

from tidprof.formats.pprof.protobuf import read_fields, signed
from tidprof.formats.pprof.schema import ProfileField
from tidprof.formats.unpacking import MAX_RECORDS, MAX_STACK_FRAMES, too_large
from tidprof.profile.model import Frame


class Tables(NamedTuple):
    """Both are by `ProfileField`."""

    numbers: Counter[int]
    messages: defaultdict[int, list[bytes]]
    last_string_offset: int


def read_tables(data: bytes) -> Tables:
    numbers: Counter[int] = Counter()
    messages: defaultdict[int, list[bytes]] = defaultdict(list)
    last_string_offset = 0
    offset = None
    try:
        for count, (field, value, offset) in enumerate(read_fields(data)):
            if count == MAX_RECORDS:
                raise too_large(f"{MAX_RECORDS:,} entries")
            if isinstance(value, int):
                numbers[field] = signed(value)
            else:
                messages[field].append(value)
                if field == ProfileField.STRING:
                    last_string_offset = offset
    except ValueError as error:
        place = "at byte 0" if offset is None else f"after the entry at unpacked byte {offset}"
        raise ValueError(f"{error} {place}") from None
    return Tables(numbers, messages, last_string_offset)


def numbers_of(message: bytes) -> dict[int, int]:
    """A message's numeric fields; one that is absent reads as 0."""
    return defaultdict(
        int, {field: value for field, value, _ in read_fields(message) if isinstance(value, int)}
    )


def from_root(locations: list[list[Frame]]) -> tuple[Frame, ...]:
    """pprof lists both a sample's locations and a location's lines from the leaf."""
    if sum(map(len, locations)) > MAX_STACK_FRAMES:
        raise ValueError("a stack is impossibly deep")
    return tuple(chain.from_iterable(locations))[::-1]
