"""Reads the pprof files that tidprof wrote."""

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any, TypeVar

from tidprof.errors import TidprofError
from tidprof.export import pprof_schema as schema
from tidprof.export import pprof_timeline
from tidprof.export.pprof_schema import (
    FunctionField,
    LabelField,
    LineField,
    LocationField,
    MappingField,
    ProfileField,
    SampleField,
)
from tidprof.export.protobuf import read_fields, read_varint, signed, split_packed, varint
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread
from tidprof.profile.text import printable

# Room for about two million distinct stacks, while a gzip bomb is soon refused.
MAX_UNPACKED_BYTES = 256 * 2**20
# The encoded ids of one stack: some thirty times what the deepest walk needs.
MAX_STACK_BYTES = 2**17
# An error may quote the file, and should still fit on a line or two.
MAX_CAUSE_LENGTH = 120

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_NOT_OURS = "Use the file as tidprof wrote it, or open this one with `go tool pprof`."

Value = TypeVar("Value")


def parse(data: bytes) -> Profile:
    """Raises `TidprofError`, whose message reads well after the file's name and a colon."""
    try:
        return _parse(_unpack(data))
    except (ValueError, TypeError, RecursionError, zlib.error) as error:
        cause = str(error)
    except LookupError as error:
        cause = f"it refers to something that it lacks: {error}"
    raise TidprofError(
        f"not a pprof profile, or a damaged one ({printable(cause[:MAX_CAUSE_LENGTH])}). "
        "Record or copy it again."
    )


def _unpack(data: bytes) -> bytes:
    if not data:
        raise ValueError("it is empty")
    if data.startswith(_GZIP_MAGIC):
        # Unlike GzipFile.read, this does not reserve the whole limit for a small file.
        stream = zlib.decompressobj(_GZIP_WINDOW_BITS)
        data = stream.decompress(data, MAX_UNPACKED_BYTES + 1)
        if len(data) <= MAX_UNPACKED_BYTES and (stream.unused_data or not stream.eof):
            raise ValueError("other data follows it" if stream.eof else "it is cut short")
    if len(data) > MAX_UNPACKED_BYTES:
        raise TidprofError(
            f"the profile unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB. "
            "Record a shorter time or fewer threads."
        )
    return data


def _parse(data: bytes) -> Profile:
    numbers: Counter[int] = Counter()
    messages: defaultdict[int, list[bytes]] = defaultdict(list)
    last_string_offset = 0
    for field, value, offset in read_fields(data):
        if isinstance(value, int):
            numbers[field] = signed(value)
        else:
            messages[field].append(value)
            if field == ProfileField.STRING:
                last_string_offset = offset

    raw_strings = messages[ProfileField.STRING]
    extras = _extras(raw_strings, zlib.crc32(memoryview(data)[:last_string_offset]))
    profile = Profile(
        start_ns=numbers[ProfileField.TIME_NANOS],
        period_ns=numbers[ProfileField.PERIOD],
        duration_ns=numbers[ProfileField.DURATION_NANOS],
        mode=_text(extras["mode"]),
        lost=_counts(extras["lost"]),
        sources=set(map(_text, extras["sources"])),
        problems=_counts(extras["problems"]),
        notes=list(map(_text, extras["notes"])),
        is_accounted=_checked(extras.get("is_accounted", True), bool),
    )
    for pid, tid, process, name, nanoseconds in extras["accounted"]:
        thread = Thread(_integer(pid), _integer(tid), _text(process), _text(name))
        profile.accounted_ns[thread] = _integer(nanoseconds)
    strings = list(map(printable, raw_strings[:-1]))
    frames, cuts = _locations(messages, strings, extras)
    samples = list(_samples(messages[ProfileField.SAMPLE], strings, frames, cuts))
    for sample in samples[: extras.get("weighed_samples")]:
        profile.add(*sample)
    for message in messages[ProfileField.TIMELINE]:
        profile.timeline += pprof_timeline.decode(message, [sample[:2] for sample in samples])
    return profile


def _extras(raw_strings: list[bytes], checksum: int) -> dict[str, Any]:
    prefix = schema.EXTRAS_PREFIX.encode()
    comment = next((text for text in reversed(raw_strings) if text.startswith(prefix)), None)
    if comment is None:
        raise TidprofError(f"tidprof did not write this profile. {_NOT_OURS}")
    extras = _checked(json.loads(comment.removeprefix(prefix)), dict)
    if _integer(extras["version"]) > schema.EXTRAS_VERSION:
        raise TidprofError(
            f"the profile has format version {extras['version']}, and this tidprof reads up to "
            f"{schema.EXTRAS_VERSION}. Upgrade tidprof."
        )
    if extras["checksum"] != checksum:
        raise TidprofError(f"the profile was changed after tidprof wrote it. {_NOT_OURS}")
    return extras


def _locations(
    messages: dict[int, list[bytes]], strings: list[str], extras: dict[str, Any]
) -> tuple[dict[bytes, list[Frame]], dict[bytes, str]]:
    """Frames and reasons for cuts, by their location's id as a sample spells it."""
    modules = {
        mapping[MappingField.ID]: Module(
            _text(name), _text(path), strings[mapping[MappingField.BUILD_ID]]
        )
        for mapping, (name, path) in zip(
            map(_numbers, messages[ProfileField.MAPPING]), extras["modules"], strict=True
        )
    }
    functions = {
        function[FunctionField.ID]: function
        for function in map(_numbers, messages[ProfileField.FUNCTION])
    }
    traits = [
        _text(each["cut"]) if "cut" in each else _frame_traits(each) for each in extras["traits"]
    ]
    # Reversed, so that running out is an IndexError like any other dangling reference.
    line_traits = [traits[index] for index in extras["location_traits"]][::-1]
    frames: dict[bytes, list[Frame]] = {}
    cuts: dict[bytes, str] = {}
    for message in messages[ProfileField.LOCATION]:
        location = _numbers(message)
        spelling = varint(location[LocationField.ID])
        for field, value, _ in read_fields(message):
            if field != LocationField.LINE:
                continue
            trait = line_traits.pop()
            if isinstance(trait, str):
                cuts[spelling] = trait
                continue
            line = _numbers(_checked(value, bytes))
            function = functions[line[LineField.FUNCTION_ID]]
            frame = Frame(
                function=strings[function[FunctionField.NAME]],
                module=modules[location[LocationField.MAPPING_ID]],
                address=location[LocationField.ADDRESS],
                file=strings[function[FunctionField.FILENAME]],
                start_line=signed(function[FunctionField.START_LINE]),
                line=signed(line[LineField.LINE]),
                symbol=strings[function[FunctionField.SYSTEM_NAME]],
                **trait,
            )
            frames.setdefault(spelling, []).append(frame)
    return frames, cuts


def _frame_traits(traits: dict[str, Any]) -> dict[str, Any]:
    return {
        "kind": CodeKind(traits["kind"]),
        "tier": _text(traits["tier"]),
        "named": _checked(traits["named"], bool),
        "inlined": _checked(traits.get("inlined", False), bool),
        "is_machinery": _checked(traits.get("is_machinery", False), bool),
    }


def _samples(
    samples: list[bytes],
    strings: list[str],
    frames: dict[bytes, list[Frame]],
    cuts: dict[bytes, str],
) -> Iterator[tuple[Thread, Stack, int, int]]:
    @cache
    def stack_of(packed_ids: bytes, used_frame_pointer: bool) -> Stack:
        if len(packed_ids) > MAX_STACK_BYTES:
            raise ValueError("a stack is impossibly deep")
        ids = split_packed(packed_ids)
        cut = cuts[ids.pop()] if ids and ids[-1] in cuts else ""
        from_leaf = tuple(chain.from_iterable(map(frames.__getitem__, ids)))
        return Stack(from_leaf[::-1], cut, used_frame_pointer)

    @cache
    def read_labels(encoded: bytes) -> tuple[Thread, bool]:
        labels: defaultdict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for _, message, _ in read_fields(encoded):
            label = _numbers(_checked(message, bytes))
            labels[strings[label[LabelField.KEY]]] = label
        thread = Thread(
            pid=signed(labels[schema.PID_LABEL][LabelField.NUMBER]),
            tid=signed(labels[schema.TID_LABEL][LabelField.NUMBER]),
            process=strings[labels[schema.PROCESS_LABEL][LabelField.STRING]],
            name=strings[labels[schema.THREAD_LABEL][LabelField.STRING]],
        )
        return thread, bool(labels[schema.FRAME_POINTER_LABEL][LabelField.NUMBER])

    for sample in samples:
        packed: dict[int, bytes] = {}
        encoded_labels = b""
        for field, value, offset in read_fields(sample):
            # Labels come last, and a thread's are the same bytes every time.
            if field == SampleField.LABEL:
                encoded_labels = sample[offset:]
                break
            packed[field] = _checked(value, bytes)
        thread, used_frame_pointer = read_labels(encoded_labels)
        count, offset = read_varint(packed[SampleField.VALUES], 0)
        nanoseconds, _ = read_varint(packed[SampleField.VALUES], offset)
        stack = stack_of(packed[SampleField.LOCATION_IDS], used_frame_pointer)
        yield thread, stack, signed(nanoseconds), signed(count)


def _numbers(message: bytes) -> dict[int, int]:
    """A message's numeric fields; one that is absent reads as 0."""
    return defaultdict(
        int, {field: value for field, value, _ in read_fields(message) if isinstance(value, int)}
    )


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
