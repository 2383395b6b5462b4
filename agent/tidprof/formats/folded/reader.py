"""Reads folded stacks: tidprof's, py-spy's and those of FlameGraph's collapse scripts."""

import codecs
import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from tidprof.errors import TidprofError
from tidprof.formats.folded.perf_periods import find_period
from tidprof.formats.folded.writer import INLINED_SUFFIX
from tidprof.formats.imported import ASSUMED_RATE, RATE_NOTE, marked_stack
from tidprof.formats.labels import cut_reason, is_placeholder, visible
from tidprof.formats.unpacking import MAX_RECORDS, MAX_STACK_FRAMES, too_large
from tidprof.profile.model import NO_MODULE, CodeKind, Frame, Profile, Thread
from tidprof.profile.text import original_bytes, printable
from tidprof.profile.waits import WAIT_KINDS
from tidprof.targets.globs import NAME_BYTES

# What may come before a line's frames, and how many fields that is.
PREFIXES = {"process,thread": 2, "thread": 1, "none": 0}
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

# An error quotes this much of a line.
_MAX_QUOTED = 60
_WEIGHT = re.compile(r"\+?([0-9]{1,19}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][+-]?[0-9]{1,2})?")
_ENDS_IN_NUMBER = re.compile(r".* [0-9]+")
_KINDS = {"_[k]": CodeKind.KERNEL, "_[j]": CodeKind.JIT, INLINED_SUFFIX: CodeKind.NATIVE}
_SUFFIX_LENGTH = len(INLINED_SUFFIX)
# Where Linux's threads begin.
_ROOT = re.compile(
    r"_start|(__GI_)?_*clone3?|start_thread|thread_start|_*libc_start_.*|runtime\.goexit.*"
    r"|ret_from_fork.*|\[unknown\]|\[(libc|ld-)[^+]*\]"
)
_PY_SPY_PROCESS = re.compile(r'process ([0-9]{1,10}):"(.*)"')
_PY_SPY_THREAD = re.compile(r"thread \((?:([0-9]{1,10})|0x[0-9A-Fa-f]+)\)(?:: (.*))?")
_PY_SPY_PLACE = re.compile(r"(<[^<>]*>|[^:]*\.py[wx]?)(?::([0-9]{1,9}))?\)")

_Fields = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Hints:
    """What a folded file does not say. Whatever is None is worked out or assumed."""

    rate: int | None = None
    mode: str | None = None
    # A key of `PREFIXES`.
    prefix: str | None = None
    # The user asks about threads, which settles a doubt about the prefix.
    expects_threads: bool = False


def parse(data: bytes, hints: Hints) -> Profile:
    """Raises `TidprofError`, whose message reads well after the file's name and a colon."""
    weights = _weights(data)
    mode = hints.mode or _guess_mode(weights)
    period_ns = 10**9 // (hints.rate or ASSUMED_RATE)
    profile = Profile(0, period_ns, mode=mode, is_accounted=False, is_imported=True)
    _check_for_two_counts(weights, profile)
    prefix = PREFIXES[hints.prefix] if hints.prefix else _guess_prefix(weights, hints, profile)
    may_be_perfs = mode == "cpu" and not hints.mode and prefix < PREFIXES["process,thread"]
    period = find_period(weights.values(), hints.rate) if may_be_perfs else None
    if period and period.is_timer:
        profile.period_ns = period_ns = period.weight
    elif mode == "cpu" and not hints.rate:
        profile.notes.insert(0, RATE_NOTE)
    if period:
        about = "" if period.is_timer else "about "
        profile.notes.append(
            f"The weights were read as sums of perf's periods, {about}"
            f"{period.weight:,} to a sample. If they are counts, add --mode cpu; "
            "if microseconds, --mode off-cpu."
        )
    ns_per_weight = Decimal(period_ns if mode == "cpu" else 1000) / (period.weight if period else 1)
    frame_of = cache(_frame)
    for fields, weight in weights.items():
        thread, names = _split_thread(fields, prefix)
        nanoseconds = round(weight * ns_per_weight)
        if nanoseconds >> 63:
            raise TidprofError(
                f"a weight of {weight:,} is too large for a count of samples or microseconds. "
                "Scale the weights down."
            )
        if nanoseconds:
            samples = max(round(nanoseconds / period_ns), 1)
            profile.add(thread, marked_stack(tuple(map(frame_of, names))), nanoseconds, samples)
    return profile


def _weights(data: bytes) -> dict[_Fields, Decimal]:
    if data.startswith(UTF16_MARKS):
        data = data.decode("utf-16", "replace").encode()
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_RECORDS:
        raise too_large(f"{MAX_RECORDS:,} lines")
    name_of = cache(lambda field: visible(printable(field.strip())))
    weights: dict[_Fields, Decimal] = {}
    for number, raw in enumerate(data.splitlines(), 1):
        # Joining files with `cat` leaves a byte order mark at the start of each.
        line = raw.removeprefix(codecs.BOM_UTF8).strip(b" \t\x1a")
        if not line or (line.startswith(b"#") and (line[1:2] == b" " or b";" not in line)):
            continue
        stack, _, last = line.replace(b"\t", b" ").rpartition(b" ")
        if not _WEIGHT.fullmatch(weight := last.decode("latin-1")):
            raise _bad_line(number, line, "does not end in a space and a count, such as ' 12'")
        if line.count(b";") > MAX_STACK_FRAMES:
            raise _bad_line(number, line, f"has more than {MAX_STACK_FRAMES:,} frames")
        # py-spy writes a bare count for the samples that had no Python frame.
        fields = tuple(map(name_of, filter(None, stack.split(b";"))))
        weights[fields] = weights.get(fields, 0) + Decimal(weight)
    if not any(weights):
        raise TidprofError("it holds no stacks. Record it again.")
    return weights


def _check_for_two_counts(weights: dict[_Fields, Decimal], profile: Profile) -> None:
    """A difference has two counts on each line. But a frame may end in a number: "worker 1"."""
    if not all(fields and _ENDS_IN_NUMBER.fullmatch(fields[-1]) for fields in weights):
        return
    callers = {name for fields in weights for name in fields[:-1]}
    stacks = [(*fields[:-1], fields[-1].rpartition(" ")[0]) for fields in weights]
    # In a difference, the stacks are distinct without the number, and callers have none.
    if len(set(stacks)) < len(stacks) or any(map(_ENDS_IN_NUMBER.fullmatch, callers)):
        return
    advice = "as in a difference of two profiles. Give the two themselves to 'tidprof diff'."
    if any(stack[-1] in callers for stack in stacks) or not all(weights.values()):
        raise TidprofError(f"every line has two counts, {advice}")
    if len(stacks) > 1:
        profile.notes.append(f"Every last frame ends in a number. It may be a count, {advice}")


def _bad_line(number: int, line: bytes, cause: str) -> TidprofError:
    quoted = ("..." if len(line) > _MAX_QUOTED else "") + printable(line[-_MAX_QUOTED:])
    return TidprofError(f"line {number} {cause}: '{quoted}'. Correct or remove that line.")


def _guess_mode(lines: Collection[_Fields]) -> str:
    waits = sum(bool(fields) and fields[-1] in WAIT_KINDS for fields in lines)
    return "cpu" if not waits else "off-cpu" if waits == len(lines) else "wall"


def _guess_prefix(lines: Collection[_Fields], hints: Hints, profile: Profile) -> int:
    """Taking a frame for a thread would hide it, so that needs evidence."""
    heads = {fields[:3] for fields in lines}
    if not all(head and _could_be_task(head[0]) for head in heads):
        return 0
    if not all(len(head) > 1 and _could_be_thread(*head[1:]) for head in heads):
        has_root = any(len(head) > 1 and _is_root(head[1]) for head in heads)
        return int(has_root or hints.expects_threads)
    if hints.expects_threads or profile.mode != "cpu":
        return 2
    if any(len(head) > 2 and (head[0] == head[1] or _is_root(head[2])) for head in heads):
        return 2
    if all(len(head) > 2 for head in heads):
        profile.notes.append(
            "Every field was read as a frame. If lines start with a process and a thread, "
            "add --folded-prefix process,thread."
        )
    return 0


def _could_be_thread(field: str, following: str = "") -> bool:
    """A runtime's name for a thread may be long, and is then known by what comes after it."""
    starts_stack = _is_root(following) or following.endswith(("_[j]", "_[k]"))
    return _could_be_task(field, may_be_long=starts_stack or following in WAIT_KINDS)


def _could_be_task(field: str, may_be_long: bool = False) -> bool:
    length = len(original_bytes(field))
    is_frame = _is_root(field) or _frame(field).function != field
    is_py_spy = _PY_SPY_THREAD.fullmatch(field) or _PY_SPY_PROCESS.fullmatch(field)
    return (may_be_long or length <= NAME_BYTES) and not is_frame and not is_py_spy


def _is_root(field: str) -> bool:
    return bool(cut_reason(field) or _ROOT.fullmatch(field) or field.startswith("[libc.so"))


def _split_thread(fields: _Fields, prefix: int) -> tuple[Thread, _Fields]:
    if prefix:
        *_, process, name = "", "", *fields[:prefix]
        return Thread(0, 0, process, name), fields[prefix:]
    thread, start = Thread(0, 0, "", ""), 0
    # py-spy lists a process after all of its ancestors.
    while start < len(fields) and (found := _PY_SPY_PROCESS.fullmatch(fields[start])):
        program = found[2].partition(" ")[0].rpartition("/")[2]
        thread, start = Thread(int(found[1]), 0, program, ""), start + 1
    if start < len(fields) and (found := _PY_SPY_THREAD.fullmatch(fields[start])):
        thread, start = (
            thread._replace(tid=int(found[1] or 0), name=found[2] or found[0]),
            start + 1,
        )
    return thread, fields[start:]


def _frame(field: str) -> Frame:
    name, suffix = field[:-_SUFFIX_LENGTH], field[-_SUFFIX_LENGTH:]
    if name and suffix in _KINDS:
        named, inlined = not is_placeholder(name), suffix == INLINED_SUFFIX
        return Frame(name, _KINDS[suffix], NO_MODULE, named=named, inlined=inlined)
    name, _, place = field.partition(" (")
    if found := _PY_SPY_PLACE.fullmatch(place):
        return Frame(name, CodeKind.INTERPRETED, NO_MODULE, file=found[1], line=int(found[2] or 0))
    return Frame(field, CodeKind.NATIVE, NO_MODULE, named=not is_placeholder(field))
