"""pprof, holding all of a `Profile`. `pprof_reader` is the way back."""

import gzip
import json
import zlib
from collections.abc import Callable
from functools import cache
from operator import attrgetter

from tidprof.formats.labels import cut_label
from tidprof.formats.numbering import Numbering
from tidprof.formats.pprof import schema
from tidprof.formats.pprof import timeline as pprof_timeline
from tidprof.formats.pprof.locations import Locations
from tidprof.formats.pprof.protobuf import bytes_field, number_field, number_fields, varint
from tidprof.formats.pprof.schema import (
    FunctionField,
    LabelField,
    LineField,
    LocationField,
    MappingField,
    ProfileField,
    SampleField,
    ValueTypeField,
)
from tidprof.profile.model import Module, Profile, Stack, Thread, Weight
from tidprof.profile.thinning import thinned

# Every mapping spans 0 to this. Go's pprof merges two files' mappings only if their sizes agree.
MAPPING_LIMIT = 1 << 48
# Higher levels take several times as long to save a few percent.
COMPRESSION_LEVEL = 2
# With so few stacks left, what takes the room is not stacks.
_FEW_STACKS = 50
# The tables of frames shrink more slowly than the stacks do.
_THINNING_MARGIN = 0.9

_TRAITS = schema.FRAME_TRAITS
_traits = attrgetter(*_TRAITS)
_function_key = attrgetter("function", "module.name", "file", "start_line", "symbol")


def render(profile: Profile) -> bytes:
    tables = _Tables()
    time_type = tables.value_type(profile.mode.replace("-", "_"), "nanoseconds")
    # A tick refers to a sample, so one whose stack has no weight needs an empty sample.
    ticked = ((tick.thread, tick.stack) for tick in profile.timeline)
    samples = profile.stacks | {key: Weight() for key in ticked if key not in profile.stacks}
    body = b"".join(
        [
            bytes_field(ProfileField.SAMPLE_TYPE, tables.value_type("samples", "count")),
            bytes_field(ProfileField.SAMPLE_TYPE, time_type),
            bytes_field(ProfileField.PERIOD_TYPE, time_type),
            number_field(ProfileField.PERIOD, profile.period_ns),
            number_field(ProfileField.TIME_NANOS, profile.start_ns),
            number_field(ProfileField.DURATION_NANOS, profile.duration_ns),
            _timeline_field(profile, samples),
            # Each of these fills the tables of those after it.
            *tables.encode_samples(samples),
            *tables.encode_locations(),
            *tables.encode_functions(),
            *tables.encode_mappings(),
            *[bytes_field(ProfileField.STRING, text.encode()) for text in tables.strings],
        ]
    )
    extras = {
        "version": schema.EXTRAS_VERSION,
        # The extras refer to ids, which a tool that rewrites the file may change.
        "checksum": zlib.crc32(body),
        "mode": profile.mode,
        "accounted": [[*thread[:4], ns] for thread, ns in profile.accounted_ns.items()],
        "accounted_details": [thread[4:] for thread in profile.accounted_ns],
        "is_accounted": profile.is_accounted,
        "is_imported": profile.is_imported,
        "stolen_ns": profile.stolen_ns,
        "shortest_period_ns": profile.shortest_period_ns,
        "weighed_samples": len(profile.stacks),
        "lost": profile.lost,
        "sources": sorted(profile.sources),
        "problems": profile.problems,
        "notes": profile.notes,
        "modules": [[module.name, module.path] for module, _ in tables.mappings],
        **tables.location_traits(),
    }
    comment = schema.EXTRAS_PREFIX + json.dumps(extras, separators=(",", ":"))
    body += bytes_field(ProfileField.STRING, comment.encode())
    body += number_field(ProfileField.COMMENT, len(tables.strings))
    return gzip.compress(body, COMPRESSION_LEVEL, mtime=0)


def _timeline_field(profile: Profile, samples: dict[tuple[Thread, Stack], Weight]) -> bytes:
    if not profile.timeline:
        return b""
    numbers = {key: number for number, key in enumerate(samples)}
    return bytes_field(ProfileField.TIMELINE, pprof_timeline.encode(profile.timeline, numbers))


class _Tables:
    def __init__(self) -> None:
        self.strings = Numbering[str]()
        self.strings[""] = 0
        # Each with the name that other tools show for it.
        self.mappings = Numbering[tuple[Module, str]](first=1)
        self._functions = Numbering[tuple[str, str, str, int, str]](first=1)
        self._locations = Locations()

    def value_type(self, name: str, unit: str) -> bytes:
        return number_fields(
            {ValueTypeField.TYPE: self.strings[name], ValueTypeField.UNIT: self.strings[unit]}
        )

    def encode_samples(self, samples: dict[tuple[Thread, Stack], Weight]) -> list[bytes]:
        @cache
        def values(count: int, nanoseconds: int) -> bytes:
            return bytes_field(SampleField.VALUES, varint(count) + varint(nanoseconds))

        locations, labels = cache(self._locations.encode_stack), cache(self._labels)
        return [
            bytes_field(
                ProfileField.SAMPLE,
                locations(stack)
                + values(weight.samples, weight.nanoseconds)
                + labels(thread, stack.used_frame_pointer),
            )
            for (thread, stack), weight in samples.items()
        ]

    def _labels(self, thread: Thread, used_frame_pointer: bool) -> bytes:
        details = zip(schema.THREAD_DETAIL_LABELS, thread[4:], strict=True)
        labels = [
            (schema.PROCESS_LABEL, LabelField.STRING, self.strings[thread.process]),
            (schema.PID_LABEL, LabelField.NUMBER, thread.pid),
            (schema.THREAD_LABEL, LabelField.STRING, self.strings[thread.name]),
            (schema.TID_LABEL, LabelField.NUMBER, thread.tid),
            (schema.FRAME_POINTER_LABEL, LabelField.NUMBER, int(used_frame_pointer)),
            *((key, LabelField.STRING, self.strings[text]) for key, text in details),
        ]
        return b"".join(
            bytes_field(
                SampleField.LABEL, number_fields({LabelField.KEY: self.strings[key], field: value})
            )
            for key, field, value in labels
            if value
        )

    def encode_locations(self) -> list[bytes]:
        encoded = []
        for place, number in self._locations.numbers.items():
            message = number_field(LocationField.ID, number)
            if isinstance(place, str):
                message += _line(self._functions[cut_label(place), "", "", 0, ""], 0)
            else:
                mapping = self.mappings[place[0].module, place[0].module_label]
                message += number_field(LocationField.MAPPING_ID, mapping)
                message += number_field(LocationField.ADDRESS, place[0].address)
                for frame in place:
                    message += _line(self._functions[_function_key(frame)], frame.line)
            encoded.append(bytes_field(ProfileField.LOCATION, message))
        return encoded

    def encode_functions(self) -> list[bytes]:
        # With a system name equal to the name, Go's pprof strips whatever is in <> or (), and
        # so merges overloads and blanks "<module>".
        return [
            bytes_field(
                ProfileField.FUNCTION,
                number_fields(
                    {
                        FunctionField.ID: number,
                        FunctionField.NAME: self.strings[name],
                        FunctionField.SYSTEM_NAME: self.strings[symbol],
                        FunctionField.FILENAME: self.strings[file],
                        FunctionField.START_LINE: start_line,
                    }
                ),
            )
            for (name, _, file, start_line, symbol), number in self._functions.items()
        ]

    def encode_mappings(self) -> list[bytes]:
        return [
            bytes_field(
                ProfileField.MAPPING,
                number_fields(
                    {
                        MappingField.ID: number,
                        MappingField.MEMORY_LIMIT: MAPPING_LIMIT,
                        MappingField.FILENAME: self.strings[module.path or label],
                        MappingField.BUILD_ID: self.strings[module.build_id],
                        # Stops readers from naming the addresses again from their own files.
                        MappingField.HAS_FUNCTIONS: 1,
                    }
                ),
            )
            for (module, label), number in self.mappings.items()
        ]

    def location_traits(self) -> dict[str, object]:
        """The few distinct sets of traits, and which one each line of each location has."""
        traits = Numbering[tuple[object, ...] | str]()
        chosen = []
        for place in self._locations.numbers:
            if isinstance(place, str):
                chosen.append(traits[place])
            else:
                chosen += [traits[_traits(frame)] for frame in place]
        described = [
            {"cut": each} if isinstance(each, str) else dict(zip(_TRAITS, each, strict=True))
            for each in traits
        ]
        return {"traits": described, "location_traits": chosen}


def _line(function_id: int, line: int) -> bytes:
    message = number_field(LineField.FUNCTION_ID, function_id) + number_field(LineField.LINE, line)
    return bytes_field(LocationField.LINE, message)


def render_within(profile: Profile, fits: Callable[[Profile, bytes], float]) -> bytes:
    """Thins it if need be. `fits` gives the share of a rendering that there is room for."""
    data = render(profile)
    while (share := fits(profile, data)) < 1 and len(profile.stacks) > _FEW_STACKS:
        profile = thinned(profile, share * _THINNING_MARGIN)
        data = render(profile)
    return data
