"""Reads a pprof file by its standard fields alone, as other tools write them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, TypeVar

from tidprof.errors import TidprofError
from tidprof.formats.imported import ASSUMED_RATE, RATE_NOTE, marked_stack
from tidprof.formats.labels import is_placeholder
from tidprof.formats.pprof import messages, schema
from tidprof.formats.pprof.tables import Tables, decode, from_root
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
    types = list(file.each("sample_type", "sample type", file.value_type))
    columns = _choose_columns(types, file.text(tables.numbers["default_sample_type"]))
    periods = file.each("period_type", "period type", file.value_type)
    period_unit_ns = _NANOSECONDS.get(next(periods, ("", ""))[1], 0)
    profile = Profile(
        start_ns=max(tables.numbers["time_nanos"], 0),
        period_ns=max(tables.numbers["period"], 0) * period_unit_ns,
        duration_ns=max(tables.numbers["duration_nanos"], 0),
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

    samples = list(file.each("sample", "sample", read))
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
        self._strings = list(map(printable, tables.messages["string_table"]))
        if not self._strings:
            raise ValueError("it has no string table")
        self._mappings = dict(self.each("mapping", "mapping", self._mapping))
        self._functions = dict(self.each("function", "function", self._function))
        self._locations = dict(self.each("location", "location", self._location))
        self._stack_of = cache(self._stack)
        self._thread_of = cache(self._thread)

    def each(self, field: str, noun: str, read: Callable[[bytes], Entry]) -> Iterator[Entry]:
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
        fields = decode(messages.ValueType, message)
        return self.text(fields.type), self.text(fields.unit)

    def sample(self, message: bytes) -> tuple[Thread, Stack, list[int]]:
        sample = decode(messages.Sample, message)
        stack = self._stack_of(*sample.location_id[:])
        return self._thread_of(*sample.label[:]), stack, sample.value[:]

    def _stack(self, *ids: int) -> Stack:
        return marked_stack(from_root([_find(self._locations, id_, "location") for id_ in ids]))

    def _thread(self, *labels: bytes) -> Thread:
        texts, numbers = {}, {}
        for label in (decode(messages.Label, each) for each in labels):
            key = self.text(label.key)
            texts[key] = self.text(label.str)
            numbers[key] = label.num
        return Thread(
            numbers.get(schema.PID_LABEL, 0),
            numbers.get(schema.TID_LABEL, 0),
            texts.get(schema.PROCESS_LABEL, ""),
            next((texts[key] for key in _THREAD_LABELS if key in texts), ""),
            *(texts.get(key, "") for key in schema.THREAD_DETAIL_LABELS),
        )

    def _mapping(self, message: bytes) -> tuple[int, tuple[Module, int]]:
        """With the module goes what turns an address into an offset in its file."""
        fields = decode(messages.Mapping, message)
        path = self.text(fields.filename)
        module = Module(path.rpartition("/")[2], path, self.text(fields.build_id))
        shift = fields.file_offset - fields.memory_start
        return fields.id, (module, shift)

    def _function(self, message: bytes) -> tuple[int, Frame]:
        fields = decode(messages.Function, message)
        symbol = self.text(fields.system_name)
        name = self.text(fields.name) or symbol
        return fields.id, Frame(
            name,
            CodeKind.NATIVE,
            NO_MODULE,
            file=self.text(fields.filename),
            start_line=fields.start_line,
            named=not is_placeholder(name),
            symbol="" if symbol == name else symbol,
        )

    def _location(self, message: bytes) -> tuple[int, list[Frame]]:
        fields = decode(messages.Location, message)
        module, shift = self._mappings.get(fields.mapping_id, (NO_MODULE, 0))
        address = fields.address and (fields.address + shift) % 2**64
        kind = CodeKind.KERNEL if module.name.startswith("[kernel") else CodeKind.NATIVE
        label = f"[{module.name.strip('[]') or 'unknown'}+{address:#x}]"
        unnamed = Frame(label, kind, module, address, named=False)
        lines = fields.line
        frames = []
        for number, line in enumerate(lines, 1):
            function_id = line.function_id
            function = _find(self._functions, function_id, "function") if function_id else unnamed
            frames.append(
                (function if function.function else unnamed)._replace(
                    kind=kind,
                    module=module,
                    address=address,
                    line=line.line,
                    inlined=number < len(lines),
                )
            )
        return fields.id, frames or [unnamed]


def _find(table: dict[int, Entry], number: int, noun: str) -> Entry:
    if number not in table:
        raise ValueError(f"there is no {noun} {number}")
    return table[number]
