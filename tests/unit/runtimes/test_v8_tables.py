"""V8's encodings, and the structs and constants that are shared with BPF."""

import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.c_layout import BPF, assert_claims, layout_claims, struct_in
from tidprof.kernel import hashing
from tidprof.profile.model import CodeKind, Frame, Module
from tidprof.runtimes.v8 import layout, roles
from tidprof.runtimes.v8.deoptimization import parse_safepoints, parse_translation
from tidprof.runtimes.v8.positions import (
    NO_OFFSETS,
    find_line_starts,
    parse_baseline_offsets,
    parse_inlinings,
    parse_positions,
    unpack_position,
)

# Two prefixes, then bytecodes with no operand, one and two, at each of the three scales.
SIZES = bytes([1, 1, 1, 2, 3, 1, 1, 1, 3, 5, 1, 1, 1, 5, 9])


def numbers(*values):
    data = bytearray()
    for value in values:
        while value > 0x7F:
            data.append(value & 0x7F | 0x80)
            value >>= 7
        data.append(value)
    return bytes(data)


def test_structs_and_constants_match_the_c():
    claims = [*layout_claims("v8_layout", layout.V8Layout)]
    claims.append("sizeof(struct v8_layout) <= 8 * LAYOUT_WORDS")
    claims.append(f"sizeof(struct v8_note) == {layout.NOTE.size}")
    for index, name in enumerate(layout.Note._fields):
        offset = struct.calcsize(layout.NOTE.format[: index + 1])
        claims.append(f"offsetof(struct v8_note, {name}) == {offset}")
    shared = ("WITNESS_MASK", "MAX_LISTED_LOCALS", "SCOPE_HAS_NAME", "SCOPE_HAS_INFERRED_NAME")
    claims += [f"V8_{name} == {getattr(layout, name)}" for name in shared]
    claims += [f"V8_{name} == {getattr(layout, name)}" for name in ("WASM", "REGEXP", "WRAPPER")]
    claims.append(f"HASH_MULTIPLIER == {hashing.MULTIPLIER}ULL")
    text = "".join(path.read_text() for path in BPF.rglob("*.h"))
    defines = re.findall(r"^#define (?:V8_|HASH_MULTIPLIER).*\n", text, re.M)
    defines += re.findall(r"^enum v8_role .*\n", text, re.M)
    structs = [struct_in("runtimes/v8.h", name) for name in ("v8_layout", "v8_note")]
    assert_claims(claims, "".join(defines + structs))


@given(
    st.dictionaries(st.integers(0, 10**6), st.tuples(st.integers(0, 10**8), st.integers(-1, 999))),
    st.sampled_from([1, 2]),
)
def test_positions(entries, flag_bits):
    table, last_offset, last_raw = b"", -1, 0
    for offset, (place, inlining) in sorted(entries.items()):
        raw = place + 1 << 1 | inlining + 1 << 31
        change = raw - last_raw
        table += numbers(offset - last_offset << flag_bits | place & 1, change << 1 ^ change >> 63)
        last_offset, last_raw = offset, raw
    steps = parse_positions(table, flag_bits)
    assert {offset: unpack_position(steps.at(offset)) for offset in entries} == entries
    assert steps.at(min(entries, default=0) - 1) is None


def test_baseline_offsets_count_a_prefix_with_its_bytecode():
    bytecodes = bytes([3, 0, 0, 4, 1, 1, 1, 1, 1, 3, 0, 0, 0, 0, 2])
    steps = parse_baseline_offsets(numbers(20, 5, 300, 0, 7), bytecodes, SIZES)
    assert [steps.at(at) for at in (19, 20, 24, 25, 324, 325)] == [-1, 0, 0, 2, 2, 14]


@pytest.mark.parametrize(
    ("table", "bytecodes", "sizes"),
    [(b"\1\1\1", b"\2", SIZES), (b"\1\1", b"\2\4", SIZES), (b"\1\1", b"\2", b"")],
)
def test_baseline_tables_that_do_not_fit_give_nothing(table, bytecodes, sizes):
    assert parse_baseline_offsets(table, bytecodes, sizes) == NO_OFFSETS


@given(st.text("a\n\r\u2028\u2029\u202a"), st.integers(1, 5))
def test_line_starts_whatever_the_pieces(text, size):
    pieces = [(text[at : at + size].encode("utf-16-le"), 2) for at in range(0, len(text), size)]
    expected = [match.end() for match in re.finditer("\r\n|[\n\r\u2028\u2029]", text)]
    assert list(find_line_starts(pieces, 1000)) == expected


def test_too_many_lines():
    assert find_line_starts([(b"\n" * 11, 1)], 10) is None


def test_safepoints():
    header = struct.pack("<4I", 8, 2, 1 | 2 << 4 | 1 << 7, 0)
    table = header + struct.pack("<HBHB", 300, 8, 900, 0) + struct.pack("<HBHB", 400, 0, 0, 0)
    assert parse_safepoints(table) == {300: 7}
    assert parse_safepoints(table[:-1]) == {}


def test_a_translation_repeats_runs_of_an_earlier_one():
    begin, frame, optimized_out, match_two = 14, 1, 37, 47
    first = bytes([begin, 0, 4, 4, frame, 6, 4, 0, 1, optimized_out, frame, 16, 0, 2, 3])
    second = bytes([begin, len(first), 4, 4, match_two, frame, *numbers(400), 2, 2, 3])
    assert parse_translation(first + second, 0) == [(2, 3), (0, 8)]
    assert parse_translation(first + second, len(first)) == [(2, 3), (1, 200)]
    assert parse_translation(second, 0) == []


@given(st.binary(), st.integers(-2, 2))
def test_any_bytes_give_consistent_tables(data, start):
    for steps in (parse_positions(data, 1), parse_baseline_offsets(data[:3], data, SIZES)):
        assert len(steps.starts) == len(steps.values)
    assert len(parse_inlinings(data)) == len(data) // 16
    assert len(parse_safepoints(data)) <= len(data)
    assert len(parse_translation(b"\x0e" + data, start)) <= len(data)


@pytest.mark.parametrize(
    ("name", "is_collector", "is_machinery"),
    [
        ("v8::internal::Heap::CollectGarbage(v8::internal::AllocationSpace)", True, False),
        ("v8::internal::ConcurrentMarking::JobTaskMajor::Run(v8::JobDelegate*)", True, False),
        ("v8::internal::Heap::AllocateRaw(int)", False, False),
        ("Builtins_AddSmiWideHandler", False, True),
        ("Builtins_JSEntryTrampoline", False, True),
        ("Builtins_ArrayPrototypeSort", False, False),
        ("Builtins_InterpreterEntryTrampoline", False, False),
        ("Builtins_CallFunction_ReceiverIsAny", False, True),
        ("Builtins_ConstructFunction", False, True),
    ],
)
def test_roles(name, is_collector, is_machinery):
    frame = Frame(name, CodeKind.NATIVE, Module("node", "/node", ""))
    assert roles.is_collector((frame,)) == is_collector
    assert roles.marked(frame).is_machinery == is_machinery
