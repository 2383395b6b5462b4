"""Reads pprof files. Those that tidprof wrote come back whole."""

import contextlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from google.protobuf.message import DecodeError

from tidprof.errors import TidprofError
from tidprof.formats.pprof import messages, schema
from tidprof.formats.pprof import timeline as pprof_timeline
from tidprof.formats.pprof.foreign_reader import import_profile
from tidprof.formats.pprof.tables import Tables, decode, from_root, read_tables
from tidprof.formats.unpacking import unpack
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread
from tidprof.profile.text import printable

# An error may quote the file, and should still fit on a line or two.
MAX_CAUSE_LENGTH = 120
# Threads that have the same stack share one object, if it is among this many recent ones.
_SHARED_STACKS = 4096

_CHANGED_NOTE = (
    "The profile was changed after tidprof wrote it, so its quality figures, tiers and "
    "timeline are left out."
)

Value = TypeVar("Value")
# With its nanoseconds and its count of samples.
_Sample = tuple[Thread, Stack, int, int]


def parse(data: bytes) -> Profile:
    """Raises `TidprofError`, whose message reads well after the file's name and a colon."""
    return parse_unpacked(unpack(data), rate=None)


def parse_in_parts(data: bytes) -> tuple[Profile, Iterator[_Sample]]:
    """The profile without its stacks, and then those one by one, so that not all need be held."""
    with _explaining_damage():
        unpacked = unpack(data)
        tables = read_tables(unpacked)
        if extras := _own_extras(unpacked, tables):
            return _own_head(tables, extras), _own_samples(tables, extras)
        profile = import_profile(tables, None)
    stacks, profile.stacks = profile.stacks, {}
    return profile, ((*key, w.nanoseconds, w.samples) for key, w in stacks.items())


def parse_unpacked(data: bytes, rate: int | None) -> Profile:
    """`rate` is for a file that gives none."""
    with _explaining_damage():
        tables = read_tables(data)
        if extras := _own_extras(data, tables):
            return _own_profile(tables, extras)
        profile = import_profile(tables, rate)
        profile.notes += [_CHANGED_NOTE] if _extras(tables.messages["string_table"]) else []
        return profile


def _own_extras(data: bytes, tables: Tables) -> dict[str, Any] | None:
    extras = _extras(tables.messages["string_table"])
    checksum = zlib.crc32(memoryview(data)[: tables.last_string_offset])
    return extras if extras and extras["checksum"] == checksum else None


@contextlib.contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
        return
    except (ValueError, TypeError, RecursionError, DecodeError) as error:
        cause = str(error)
    except LookupError as error:
        cause = f"it refers to something that it lacks: {error}"
    raise TidprofError(
        f"not a pprof profile, or a damaged one ({printable(cause[:MAX_CAUSE_LENGTH])}). "
        "Record or copy it again."
    )


def _own_profile(tables: Tables, extras: dict[str, Any]) -> Profile:
    profile, samples = _own_head(tables, extras), list(_own_samples(tables, extras))
    for sample in samples[: extras.get("weighed_samples")]:
        profile.add(*sample)
    for message in tables.messages["timeline"]:
        profile.timeline += pprof_timeline.decode(message, [sample[:2] for sample in samples])
    return profile


def _own_head(tables: Tables, extras: dict[str, Any]) -> Profile:
    numbers = tables.numbers
    profile = Profile(
        start_ns=numbers["time_nanos"],
        period_ns=numbers["period"],
        duration_ns=numbers["duration_nanos"],
        mode=_text(extras["mode"]),
        lost=_counts(extras["lost"]),
        sources=set(map(_text, extras["sources"])),
        problems=_counts(extras["problems"]),
        notes=list(map(_text, extras["notes"])),
        is_accounted=_checked(extras.get("is_accounted", True), bool),
        is_imported=_checked(extras.get("is_imported", False), bool),
        stolen_ns=_integer(extras.get("stolen_ns", 0)),
        shortest_period_ns=_integer(extras.get("shortest_period_ns", 0)),
    )
    accounted = extras["accounted"]
    all_details = extras.get("accounted_details", [()] * len(accounted))
    for (pid, tid, process, name, nanoseconds), details in zip(accounted, all_details, strict=True):
        thread = Thread(_integer(pid), _integer(tid), *map(_text, (process, name, *details)))
        profile.accounted_ns[thread] = _integer(nanoseconds)
    return profile


def _own_samples(tables: Tables, extras: dict[str, Any]) -> Iterator[_Sample]:
    with _explaining_damage():
        strings = list(map(printable, tables.messages["string_table"][:-1]))
        frames, cuts = _locations(tables, strings, extras)
        yield from _samples(tables.messages["sample"], strings, frames, cuts)


def _extras(raw_strings: list[bytes]) -> dict[str, Any] | None:
    prefix = schema.EXTRAS_PREFIX.encode()
    comment = next((text for text in reversed(raw_strings) if text.startswith(prefix)), None)
    if comment is None:
        return None
    extras = _checked(json.loads(comment.removeprefix(prefix)), dict)
    if _integer(extras["version"]) > schema.EXTRAS_VERSION:
        raise TidprofError(
            f"the profile has format version {extras['version']}, and this tidprof reads up to "
            f"{schema.EXTRAS_VERSION}. Upgrade tidprof."
        )
    return extras


def _locations(
    tables: Tables, strings: list[str], extras: dict[str, Any]
) -> tuple[dict[int, list[Frame]], dict[int, str]]:
    """Frames and reasons for cuts, by their location's id."""
    modules = {
        mapping.id: Module(_text(name), _text(path), strings[mapping.build_id])
        for mapping, (name, path) in zip(
            map(partial(decode, messages.Mapping), tables.messages["mapping"]),
            extras["modules"],
            strict=True,
        )
    }
    functions = {
        function.id: function
        for function in map(partial(decode, messages.Function), tables.messages["function"])
    }
    traits = [
        _text(each["cut"]) if "cut" in each else _frame_traits(each) for each in extras["traits"]
    ]
    # Reversed, so that running out is an IndexError like any other dangling reference.
    line_traits = [traits[index] for index in extras["location_traits"]][::-1]
    frames: dict[int, list[Frame]] = {}
    cuts: dict[int, str] = {}
    for message in tables.messages["location"]:
        location = decode(messages.Location, message)
        for line in location.line:
            trait = line_traits.pop()
            if isinstance(trait, str):
                cuts[location.id] = trait
                continue
            function = functions[line.function_id]
            frame = Frame(
                function=strings[function.name],
                module=modules[location.mapping_id],
                address=location.address,
                file=strings[function.filename],
                start_line=function.start_line,
                line=line.line,
                symbol=strings[function.system_name],
                **trait,
            )
            frames.setdefault(location.id, []).append(frame)
    return frames, cuts


def _frame_traits(traits: dict[str, Any]) -> dict[str, Any]:
    return {
        "kind": CodeKind(traits["kind"]),
        "tier": _text(traits["tier"]),
        "named": _checked(traits["named"], bool),
        "inlined": _checked(traits.get("inlined", False), bool),
        "is_machinery": _checked(traits.get("is_machinery", False), bool),
        "is_uncertain": _checked(traits.get("is_uncertain", False), bool),
    }


def _samples(
    samples: list[bytes],
    strings: list[str],
    frames: dict[int, list[Frame]],
    cuts: dict[int, str],
) -> Iterator[_Sample]:
    @lru_cache(_SHARED_STACKS)
    def stack_of(ids: tuple[int, ...], used_frame_pointer: bool) -> Stack:
        cut = cuts.get(ids[-1], "") if ids else ""
        locations = map(frames.__getitem__, ids[:-1] if ids and ids[-1] in cuts else ids)
        return Stack(from_root(list(locations)), cut, used_frame_pointer)

    @cache
    def read_labels(*encoded: bytes) -> tuple[Thread, bool]:
        found = (decode(messages.Label, each) for each in encoded)
        labels = defaultdict(messages.Label, {strings[label.key]: label for label in found})
        names = schema.PROCESS_LABEL, schema.THREAD_LABEL, *schema.THREAD_DETAIL_LABELS
        thread = Thread(
            labels[schema.PID_LABEL].num,
            labels[schema.TID_LABEL].num,
            *(strings[labels[name].str] for name in names),
        )
        return thread, bool(labels[schema.FRAME_POINTER_LABEL].num)

    for encoded in samples:
        sample = decode(messages.Sample, encoded)
        thread, used_frame_pointer = read_labels(*sample.label[:])
        count, nanoseconds = sample.value[:]
        yield thread, stack_of(tuple(sample.location_id[:]), used_frame_pointer), nanoseconds, count


def _checked(value: object, expected: type[Value]) -> Value:
    if not isinstance(value, expected):
        raise ValueError(f"{type(value).__name__} found where {expected.__name__} belongs")
    return value


def _integer(value: object) -> int:
    number = _checked(value, int)
    if number.bit_length() > 64:
        raise ValueError("a number is too large")
    return number


def _text(value: object) -> str:
    return printable(_checked(value, str).encode("utf-8", "surrogatepass"))


def _counts(value: object) -> Counter[str]:
    return Counter({_text(key): _integer(count) for key, count in _checked(value, dict).items()})
