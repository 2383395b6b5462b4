"""How full the BPF maps are, and how long the programs have run."""

import ctypes
import errno
import struct
from pathlib import Path
from typing import NamedTuple

from tidprof.kernel.syscall import syscall

# Hash maps and prefix tries. An array is always full, and an LRU map is meant to be.
_TYPES_THAT_FILL = ("1", "11")
_LOOKUP_BATCH = 24
_BATCH = struct.Struct("QQQQII")
_BATCH_ENTRIES = 256


class Footprint(NamedTuple):
    """What the loaded programs and their maps take in the kernel."""

    entries: dict[str, int]
    max_entries: dict[str, int]
    # Only the programs that the kernel has timed, which it does on request.
    run_time_ns: dict[str, int]


def read_facts(descriptor: int) -> dict[str, str]:
    """What the kernel says of a map or a program."""
    lines = Path(f"/proc/self/fdinfo/{descriptor}").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def measure_footprint(descriptors: dict[str, int]) -> Footprint:
    footprint = Footprint({}, {}, {})
    for name, descriptor in descriptors.items():
        facts = read_facts(descriptor)
        if facts.get("map_type") in _TYPES_THAT_FILL:
            sizes = int(facts["key_size"]), int(facts["value_size"])
            footprint.max_entries[name] = limit = int(facts["max_entries"])
            footprint.entries[name] = _count_entries(descriptor, *sizes, limit)
        elif nanoseconds := int(facts.get("run_time_ns", 0)):
            footprint.run_time_ns[name] = nanoseconds
    return footprint


def _count_entries(descriptor: int, key_size: int, value_size: int, limit: int) -> int:
    position = ctypes.create_string_buffer(max(key_size, 8))
    keys = ctypes.create_string_buffer(key_size * _BATCH_ENTRIES)
    values = ctypes.create_string_buffer(value_size * _BATCH_ENTRIES)
    addresses = [ctypes.addressof(buffer) for buffer in (position, keys, values)]
    total = start = 0
    # A map that changes meanwhile can send the walk back to its beginning.
    while total < limit:
        request = _BATCH.pack(start, *addresses, _BATCH_ENTRIES, descriptor)
        attributes = ctypes.create_string_buffer(request, 128)
        try:
            syscall("bpf", _LOOKUP_BATCH, attributes, len(attributes))
        except OSError as error:
            is_at_end = error.errno == errno.ENOENT
            return total + (int(_BATCH.unpack_from(attributes)[4]) if is_at_end else 0)
        total += _BATCH.unpack_from(attributes)[4]
        start = addresses[0]
    return limit
