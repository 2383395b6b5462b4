"""Reads a pprof file by its standard fields alone, as other tools write them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, TypeVar

from tidprof.errors import TidprofError
from tidprof.formats.imported import ASSUMED_RATE, RATE_NOTE, marked_stack
from tidprof.formats.labels import is_placeholder
from tidprof.formats.pprof import schema
from tidprof.formats.pprof.protobuf import read_fields, read_packed, signed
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
from tidprof.formats.pprof.tables import Tables, from_root, numbers_of
from tidprof.profile.model import NO_MODULE, CodeKind, Frame, Module, Profile, Stack, Thread
from tidprof.profile.text import printable

_NANOSECONDS = {"nanoseconds": 1, "microseconds": 10**3, "milliseconds": 10**6, "seconds": 10**9}
# By the name of the time's type. "delay" is that of Go's block and mutex profiles.
_MODES = {"off_cpu": "off-cpu", "off-cpu": "off-cpu", "delay": "off-cpu", "wall": "wall"}
_SAMPLE_TYPES = ("sample", "samples", "contentions")
_THREAD_LABELS = (schema.THREAD_LABEL, "thread_name", "thread name", "comm")
# From 100,000 samples a second, which is the most that Linux takes, to one a minute.
_POSSIBLE_PERIODS_NS = range(10_000, 60 * 10**9 + 1)

Entry = TypeVar("Entry")


class _Columns(NamedTuple):
    """Where a sample has its count and its time. One of them may be missing."""

    width: int
    samples: int | None
    time: int | None
    time_unit_ns: int


class _Sample(NamedTuple):
    thread: Thread
    stack: Stack
    # Each is 0 if the file has no such column.
    samples: int
    time_ns: int


def import_profile(tables: Tables, rate: int | None) -> Profile:
    """Raises `ValueError` for a damaged file. `rate` serves if the file has none."""
    file = _File(tables)
    types = list(file.each(ProfileField.SAMPLE_TYPE, "sample type", file.value_type))
    columns = _choose_columns(types, file.text(tables.numbers[ProfileField.DEFAULT_SAMPLE_TYPE]))
    periods = file.each(ProfileField.PERIOD_TYPE, "period type", file.value_type)
    period_unit_ns = _NANOSECONDS.get(next(periods, ("", ""))[1], 0)
    profile = Profile(
        start_ns=max(tables.numbers[ProfileField.TIME_NANOS], 0),
        period_ns=max(tables.numbers[ProfileField.PERIOD], 0) * period_unit_ns,
        duration_ns=max(tables.numbers[ProfileField.DURATION_NANOS], 0),
        mode="cpu" if columns.time is None else _MODES.get(types[columns.time][0], "cpu"),
        is_accounted=False,
        is_imported=True,
    )

    def read(message: bytes) -> _Sample:
        thread, stack, values = file.sample(message)
        if len(values) != columns.width:
            raise ValueError(f"it has {len(values)} values for {columns.width} types")
        count = 0 if columns.samples is None else values[columns.samples]
        ns = 0 if columns.time is None else values[columns.time] * columns.time_unit_ns
        if min(count, ns) < 0:
            raise TidprofError(
                "it has negative values, so it is a difference of two profiles. "
                "Give the two themselves to 'tidprof diff'."
            )
        return _Sample(thread, stack, count, ns)

    samples = list(file.each(ProfileField.SAMPLE, "sample", read))
    trusts_times = _drop_absurd_period(profile, samples) and columns.time is not None
    step_ns = profile.period_ns or 10**9 // (rate or ASSUMED_RATE)
    if (not trusts_times or columns.samples is None) and not profile.period_ns:
        profile.period_ns = step_ns
        profile.notes += [] if rate else [RATE_NOTE]
    for number, (thread, stack, count, time_ns) in enumerate(samples, 1):
        ns = time_ns if trusts_times else count * step_ns
        if ns >> 63:
            raise ValueError(f"sample {number}: its time is too large")
        if ns:
            profile.add(thread, stack, ns, count or max(round(ns / step_ns), 1))
    return profile


def _drop_absurd_period(profile: Profile, samples: list[_Sample]) -> bool:
    """Some tools write a rate or a wrong unit there. Returns whether the times can be believed."""
    if not profile.period_ns or profile.period_ns in _POSSIBLE_PERIODS_NS:
        return True
    profile.notes.append(f"The file's period of {profile.period_ns:,} ns cannot be right.")
    count, time_ns = sum(each.samples for each in samples), sum(each.time_ns for each in samples)
    each_ns = time_ns // count if count else 0
    profile.period_ns = each_ns if each_ns in _POSSIBLE_PERIODS_NS else 0
    return bool(profile.period_ns) or not count or profile.mode == "off-cpu"


def _choose_columns(types: list[tuple[str, str]], default: str) -> _Columns:
    if not types:
        raise ValueError("it has no sample types")
    times = [index for index, (_, unit) in enumerate(types) if unit in _NANOSECONDS]
    # As in Go's pprof, the last type is the default unless the file names another.
    time = max(times, key=lambda index: (types[index][0] == default, index), default=None)
    count = next((i for i, (name, _) in enumerate(types) if name in _SAMPLE_TYPES), None)
    if count == time:
        count = None
    if time is None and count is None:
        found = ", ".join(f"{name[:30]}/{unit[:30]}" for name, unit in types[:4])
        raise TidprofError(
            f"it measures {found}, and tidprof reads only profiles of time. "
            "Open it with `go tool pprof`."
        )
    return _Columns(len(types), count, time, 0 if time is None else _NANOSECONDS[types[time][1]])


class _File:
    def __init__(self, tables: Tables) -> None:
        self._messages = tables.messages
        self._strings = list(map(printable, tables.messages[ProfileField.STRING]))
        if not self._strings:
            raise ValueError("it has no string table")
        self._mappings = dict(self.each(ProfileField.MAPPING, "mapping", self._mapping))
        self._functions = dict(self.each(ProfileField.FUNCTION, "function", self._function))
        self._locations = dict(self.each(ProfileField.LOCATION, "location", self._location))
        self._stack_of = cache(self._stack)
        self._thread_of = cache(self._thread)

    def each(self, field: int, noun: str, read: Callable[[bytes], Entry]) -> Iterator[Entry]:
        for number, message in enumerate(self._messages[field], 1):
            try:
                yield read(message)
            except ValueError as error:
                raise ValueError(f"{noun} {number}: {error}") from None

    def text(self, index: int) -> str:
        if not 0 <= index < len(self._strings):
            raise ValueError(f"there is no string {index}")
        return self._strings[index]

    def value_type(self, message: bytes) -> tuple[str, str]:
        fields = numbers_of(message)
        return self.text(fields[ValueTypeField.TYPE]), self.text(fields[ValueTypeField.UNIT])

    def sample(self, message: bytes) -> tuple[Thread, Stack, list[int]]:
        fields = _repeated(message)
        values = [signed(n) for value in fields[SampleField.VALUES] for n in read_packed(value)]
        thread = self._thread_of(*fields[SampleField.LABEL])
        return thread, self._stack_of(*fields[SampleField.LOCATION_IDS]), values

    def _stack(self, *packed_ids: int | bytes) -> Stack:
        ids = (number for packed in packed_ids for number in read_packed(packed))
        return marked_stack(from_root([_find(self._locations, id_, "location") for id_ in ids]))

    def _thread(self, *messages: int | bytes) -> Thread:
        texts, numbers = {}, {}
        for label in map(_submessage, messages):
            key = self.text(label[LabelField.KEY])
            texts[key] = self.text(label[LabelField.STRING])
            numbers[key] = signed(label[LabelField.NUMBER])
        return Thread(
            numbers.get(schema.PID_LABEL, 0),
            numbers.get(schema.TID_LABEL, 0),
            texts.get(schema.PROCESS_LABEL, ""),
            next((texts[key] for key in _THREAD_LABELS if key in texts), ""),
            *(texts.get(key, "") for key in schema.THREAD_DETAIL_LABELS),
        )

    def _mapping(self, message: bytes) -> tuple[int, tuple[Module, int]]:
        """With the module goes what turns an address into an offset in its file."""
        fields = numbers_of(message)
        path = self.text(fields[MappingField.FILENAME])
        module = Module(path.rpartition("/")[2], path, self.text(fields[MappingField.BUILD_ID]))
        shift = fields[MappingField.FILE_OFFSET] - fields[MappingField.MEMORY_START]
        return fields[MappingField.ID], (module, shift)

    def _function(self, message: bytes) -> tuple[int, Frame]:
        fields = numbers_of(message)
        symbol = self.text(fields[FunctionField.SYSTEM_NAME])
        name = self.text(fields[FunctionField.NAME]) or symbol
        return fields[FunctionField.ID], Frame(
            name,
            CodeKind.NATIVE,
            NO_MODULE,
            file=self.text(fields[FunctionField.FILENAME]),
            start_line=signed(fields[FunctionField.START_LINE]),
            named=not is_placeholder(name),
            symbol="" if symbol == name else symbol,
        )

    def _location(self, message: bytes) -> tuple[int, list[Frame]]:
        fields = numbers_of(message)
        module, shift = self._mappings.get(fields[LocationField.MAPPING_ID], (NO_MODULE, 0))
        address = fields[LocationField.ADDRESS] and (fields[LocationField.ADDRESS] + shift) % 2**64
        kind = CodeKind.KERNEL if module.name.startswith("[kernel") else CodeKind.NATIVE
        label = f"[{module.name.strip('[]') or 'unknown'}+{address:#x}]"
        unnamed = Frame(label, kind, module, address, named=False)
        lines = list(map(_submessage, _repeated(message)[LocationField.LINE]))
        frames = []
        for number, line in enumerate(lines, 1):
            function_id = line[LineField.FUNCTION_ID]
            function = _find(self._functions, function_id, "function") if function_id else unnamed
            frames.append(
                (function if function.function else unnamed)._replace(
                    kind=kind,
                    module=module,
                    address=address,
                    line=signed(line[LineField.LINE]),
                    inlined=number < len(lines),
                )
            )
        return fields[LocationField.ID], frames or [unnamed]


def _repeated(message: bytes) -> dict[int, list[int | bytes]]:
    fields = defaultdict(list)
    for field, value, _ in read_fields(message):
        fields[field].append(value)
    return fields


def _submessage(value: int | bytes) -> dict[int, int]:
    if isinstance(value, int):
        raise ValueError("a number is where a message belongs")
    return numbers_of(value)


def _find(table: dict[int, Entry], number: int, noun: str) -> Entry:
    if number not in table:
        raise ValueError(f"there is no {noun} {number}")
    return table[number]
