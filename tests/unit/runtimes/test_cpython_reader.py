"""Samples that a live test cannot ask for: cut walks, and threads caught between two steps."""

import hashlib
import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.runtimes.naming import name_stack
from tidprof.profile.findings import Findings
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame, Module
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.reader import CPythonReader
from tidprof.runtimes.reader import Host
from tidprof.runtimes.scripts.notes import DETAILS, NOTE, NoteKind

LOOP = "_PyEval_EvalFrameDefault"
UNKNOWN, GAP = "[unknown python]", "[unwalked frames]"
STACK, FRAME_SIZE = 0x7000, 0x100
# One code unit on the next line, over and over.
TABLE = b"\xd8\x00\x00" * 300


def make_reader(minor=12, read=lambda address, size: b""):
    module = SimpleNamespace(address_of=lambda name: 0x100 + len(name))
    module.elf, module.has_text = SimpleNamespace(holds_code=lambda *_: True), lambda _: True
    module.frames = SimpleNamespace(function_at=lambda _: None)
    host = Host(1, module, 0, SimpleNamespace(read=read), Findings())
    return CPythonReader(
        host, Build(minor, f"3.{minor}", 0, 0, {"runtime_interpreters": 0, "object_size": 16})
    )


def note(kind, subject=0, value=0):
    return NOTE.pack(subject, value, 0, 0, kind)


def text(data, character_size=1):
    start = data[:511]
    header = NOTE.pack(0x5000, len(data), len(start), character_size, NoteKind.TEXT)
    return header + start + bytes(-len(start) % 8)


def frame(name, offset=0, kind=NoteKind.FRAME, character_size=1):
    data = name.encode({1: "latin-1", 2: "utf-16-le"}[character_size])
    fingerprint = int.from_bytes(hashlib.sha256(data).digest()[:8], "little")
    texts = text(data, character_size) + text(b"a.py") + text(TABLE)
    code = note(NoteKind.CODE, fingerprint, 10) + DETAILS.pack(0x6000, 0x6100, 0, 0) + texts
    return code + note(kind, (fingerprint + offset) % 2**64, offset)


def entry(index):
    return note(NoteKind.ENTRY, STACK + index * FRAME_SIZE + 8)


def state(*parts, is_whole=True):
    return b"".join([note(NoteKind.STATE), *parts, note(NoteKind.END) * is_whole])


def interpret(names, notes, reader=None, cut=""):
    """A name that starts with "[" is no symbol's, and one with "py:" is a trampoline's."""
    frames = [
        Frame(name[3:], CodeKind.INTERPRETED, JIT_MODULE, file="a.py")
        if name.startswith("py:")
        else Frame(name, CodeKind.NATIVE, Module("python"), named=not name.startswith("["))
        for name in names
    ]
    registers = [(1 + i, STACK + i * FRAME_SIZE, 0) for i in range(len(names))]
    return name_stack(reader or make_reader(), frames, registers, notes, cut)


def chain(names, notes, minor=12, cut=""):
    return [frame.function for frame in interpret(names, notes, make_reader(minor), cut)]


def test_a_run_goes_to_the_nameless_cold_part_that_holds_its_anchor():
    notes = state(frame("c"), entry(1), frame("b"), frame("a"), entry(3))
    frames = interpret(["[work]", "[cold]", "sort", LOOP, "main"], notes)

    assert [(frame.function, frame.is_machinery) for frame in frames] == [
        *(("[work]", False), ("c", False), ("[cold]", True), ("sort", False)),
        *(("b", False), ("a", False), (LOOP, True), ("main", False)),
    ]


def test_a_cut_walk_keeps_the_outer_python_frames_behind_a_gap():
    notes = state(frame("c"), entry(0), frame("b"), entry(5), frame("a"), entry(9))

    for minor in (9, 10, 12):
        found = chain([LOOP, "plugin"], notes, minor, cut="no_unwind_info")
        assert found == ["c", LOOP, "plugin", GAP, "b", GAP, "a"]


@pytest.mark.parametrize("index", [-3, 0])
def test_frames_whose_anchor_is_in_no_call_of_the_loop_count_as_unnamed(index):
    notes = state(frame("stale"), entry(index), frame("a"), entry(1))

    assert chain(["sort", LOOP, "main"], notes) == [UNKNOWN, "sort", "a", LOOP, "main"]


@pytest.mark.parametrize(("minor", "outer"), [(12, "run"), (14, LOOP)])
def test_a_loop_whose_entry_was_inlined_in_its_caller(minor, outer):
    notes = state(frame("b"), entry(1), frame("a"), entry(2))
    native = ["_TAIL_CALL_BINARY_OP", "_PyEval_Vector", outer, "main"]

    assert chain(native, notes, minor) == [native[0], "b", native[1], "a", outer, "main"]
    assert chain([*native[:2], "main"], b"", minor) == [native[0], UNKNOWN, native[1], "main"]


def test_a_state_that_another_thread_made_counts_only_within_the_walked_stack():
    def borrowed(index):
        return note(NoteKind.STATE, 0, 1) + frame("a") + entry(index) + note(NoteKind.END)

    assert chain([LOOP, "main"], borrowed(0), cut="bad_rule") == ["a", LOOP, "main"]
    assert "a" not in chain([LOOP, "main"], borrowed(9), cut="bad_rule")


def test_frames_that_led_nowhere_or_hang_on_one_yet_to_start_are_dropped():
    outer, native = frame("a") + entry(2), [LOOP, "sort", LOOP, "main"]
    broken = state(frame("stale"), note(NoteKind.BROKEN), entry(0), outer)
    starting = state(frame("stale"), frame("b", -2), entry(0), outer)

    assert chain(native, broken) == [LOOP, "sort", "a", LOOP, "main"]
    assert chain(native, starting) == ["b", LOOP, "sort", "a", LOOP, "main"]


def test_3_10_pairs_from_the_root_while_the_leaf_is_half_linked():
    native, expected = [LOOP, "call", LOOP, "main"], [LOOP, "call", "a", LOOP, "main"]

    assert chain(native, state(entry(0), frame("a"), entry(2)), 10) == expected
    assert chain(native, state(entry(2), frame("b"), frame("a")), 10) == expected


def test_the_last_run_of_a_deep_stack_is_placed_without_its_anchor():
    notes = state(frame("b"), frame("a"), is_whole=False)
    expected = ["work", "b", "a", UNKNOWN, LOOP, "sort", UNKNOWN, LOOP, "main"]

    assert chain(["work", LOOP, "sort", LOOP, "main"], notes) == expected


def test_what_was_not_seen_has_no_name():
    undescribed = state(note(NoteKind.FRAME, 77), entry(0))

    assert chain([LOOP, "main"], b"") == [UNKNOWN, LOOP, "main"]
    assert chain([LOOP, "main"], undescribed) == [UNKNOWN, LOOP, "main"]


def test_a_function_is_the_same_whether_a_trampoline_or_the_notes_name_it():
    reader, native = make_reader(), [LOOP, "py:a", "main"]
    mapped = interpret(native, b"", reader)
    noted = interpret(native, state(frame("a"), entry(0)), reader)

    assert [frame.function for frame in noted] == ["a", LOOP, "main"]
    assert [frame.identity for frame in mapped] == [frame.identity for frame in noted]


@pytest.mark.parametrize(("memory", "line"), [(TABLE, 260), (b"\xe0\x00\x00" * 300, 0), (b"", 0)])
def test_the_rest_of_a_long_line_table_counts_only_if_it_is_still_there(memory, line):
    reader = make_reader(read=lambda address, size: memory[:size])
    frames = interpret([LOOP, "main"], state(frame("b", 2), frame("a", 498), entry(0)), reader)

    assert [frame.line for frame in frames[:2]] == [12, line]


def test_names_are_decoded_and_made_printable():
    notes = state(frame("é\x1b[2J"), frame("数", character_size=2), frame("x" * 600), entry(0))

    assert chain([LOOP, "main"], notes)[:3] == ["é\\x1b[2J", "数", "x" * 511 + "..."]


@given(
    st.sampled_from([9, 10, 12]),
    st.lists(st.sampled_from([LOOP, "[cold]", "py:a", "sort"]), max_size=6),
    st.lists(
        st.binary(max_size=40)
        | st.builds(entry, st.integers(-1, 8))
        | st.builds(note, st.sampled_from(NoteKind))
        | st.builds(frame, st.sampled_from("abc"), st.integers(-4, 1000)),
        max_size=12,
    ),
)
def test_any_notes_and_any_memory_leave_the_native_frames_as_they_were(minor, names, parts):
    reader = make_reader(minor, lambda address, size: random.Random(address).randbytes(size))
    frames = interpret(names, state(*parts), reader)

    native = [f.function for f in frames if f.kind is CodeKind.NATIVE and f.function != GAP]
    assert native == [name for name in names if name != "py:a"]


def test_bpf_is_asked_for_names_again_only_if_one_is_missing():
    reader, second = make_reader(), 10**9
    first = reader.layout
    interpret([LOOP, "main"], state(frame("a"), entry(0)), reader)
    reader.refresh(5 * second)
    assert reader.layout == first

    interpret([LOOP, "main"], state(note(NoteKind.FRAME, 77), entry(0)), reader)
    reader.refresh(6 * second)
    assert reader.layout != first
