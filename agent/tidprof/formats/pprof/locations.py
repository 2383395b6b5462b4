"""Encodes the frames of a pool as pprof's locations. A frame's number is its location's id."""

from collections.abc import Iterable
from itertools import chain
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tidprof.formats.labels import cut_label
from tidprof.formats.numbering import Numbering
from tidprof.formats.pprof import messages, schema
from tidprof.profile.frame_pool import Ending, FramePool, MachineFrame
from tidprof.profile.model import Module

# Every mapping spans 0 to this. Go's pprof merges two files' mappings only if their sizes agree.
MAPPING_LIMIT = 1 << 48

_traits = attrgetter(*schema.FRAME_TRAITS)
_function_key = attrgetter("function", "module.name", "file", "start_line", "symbol")


class _Location(NamedTuple):
    encoded: bytes
    mapping: int
    # One of each for each of its lines.
    functions: tuple[int, ...]
    traits: tuple[int, ...]


class Locations:
    """Encodes each frame once, however many of the history's chunks have it."""

    def __init__(self, entries: list[MachineFrame | Ending]) -> None:
        self._entries = entries
        self._known: dict[int, _Location] = {}
        # Each with the name that other tools show for it.
        self._mappings = Numbering[tuple[Module, str]](first=1)
        self._functions = Numbering[tuple[str, str, str, int, str]](first=1)
        # Those of a frame, or the reason for a cut.
        self._traits = Numbering[tuple[object, ...] | str]()

    def tables(
        self, numbers: Iterable[int], strings: Numbering[str]
    ) -> tuple[bytes, dict[str, object]]:
        """These locations with their functions and mappings, and what the comment says of them."""
        known = self._known.get
        chosen = [known(number) or self._encode(number) for number in sorted(numbers)]
        encoded, mappings, functions, traits = zip(*chosen, strict=True) if chosen else [()] * 4
        all_mappings = list(self._mappings)
        used_mappings = {number: all_mappings[number - 1] for number in sorted({*mappings} - {0})}
        tables = messages.Profile(
            location=encoded,
            function=self._encode_functions(set(chain.from_iterable(functions)), strings),
            mapping=[_encode_mapping(n, mapping, strings) for n, mapping in used_mappings.items()],
        )
        return tables.SerializeToString(), {
            "modules": [[module.name, module.path] for module, _ in used_mappings.values()],
            "traits": list(map(_describe, self._traits)),
            "location_traits": list(chain.from_iterable(traits)),
        }

    def _encode(self, number: int) -> _Location:
        entry, location = self._entries[number], messages.Location(id=number)
        if isinstance(entry, Ending):
            functions = [self._functions[cut_label(entry.cut), "", "", 0, ""]]
            lines, traits = [0], [self._traits[entry.cut]]
        else:
            location.mapping_id = self._mappings[entry[0].module, entry[0].module_label]
            location.address = entry[0].address
            functions = [self._functions[_function_key(frame)] for frame in entry]
            lines = [frame.line for frame in entry]
            traits = [self._traits[_traits(frame)] for frame in entry]
        for function, line in zip(functions, lines, strict=True):
            location.line.add(function_id=function, line=line)
        found = self._known[number] = _Location(
            location.SerializeToString(), location.mapping_id, tuple(functions), tuple(traits)
        )
        return found

    def _encode_functions(self, numbers: set[int], strings: Numbering[str]) -> list[bytes]:
        keys, encoded = list(self._functions), []
        for number in sorted(numbers):
            name, _, file, start_line, symbol = keys[number - 1]
            # With a system name equal to the name, Go's pprof strips whatever is in <> or (), and
            # so merges overloads and blanks "<module>".
            function = messages.Function(
                id=number,
                name=strings[name],
                system_name=strings[symbol],
                filename=strings[file],
                start_line=start_line,
            )
            encoded.append(function.SerializeToString())
        return encoded


_by_pool: WeakKeyDictionary[FramePool, Locations] = WeakKeyDictionary()


def locations_of(pool: FramePool) -> Locations:
    """Only one thread at a time may use those of one pool."""
    return _by_pool.get(pool) or _by_pool.setdefault(pool, Locations(pool.entries))


def _encode_mapping(number: int, shown: tuple[Module, str], strings: Numbering[str]) -> bytes:
    module, label = shown
    mapping = messages.Mapping(
        id=number,
        memory_limit=MAPPING_LIMIT,
        filename=strings[module.path or label],
        build_id=strings[module.build_id],
        # Stops readers from naming the addresses again from their own files.
        has_functions=1,
    )
    return bytes(mapping.SerializeToString())


def _describe(traits: tuple[object, ...] | str) -> dict[str, object]:
    if isinstance(traits, str):
        return {"cut": traits}
    return dict(zip(schema.FRAME_TRAITS, traits, strict=True))
