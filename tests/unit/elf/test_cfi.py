import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.elf.cfi import JitFrameIndex
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Saved

ADDRESS = 0x7000
START = 0x1000
ENTRY_RULES = bytes([0x0C, 7, 8, 0x90, 1])
RETURN_ADDRESS = RegisterRule(16, Saved.AT_OFFSET, -8)


def entry(body):
    return struct.pack("<I", len(body)) + body


def cie(augmentation=b"zR", data=b"\x04", factors=b"\x01\x78\x10", rules=ENTRY_RULES):
    return entry(b"\0\0\0\0\1" + augmentation + b"\0" + factors + bytes([len(data)]) + data + rules)


def with_fde(before, program=b"", start=START, size=0x100, pointers=None):
    pointers = pointers or struct.pack("<QQ", start, size)
    return before + entry(struct.pack("<I", len(before) + 4) + pointers + b"\0" + program)


def rows_of(program, size=0x100):
    return JitFrameIndex(with_fde(cie(), program, size=size), ADDRESS).rows_between(0, 1 << 64)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("83 02", (Saved.AT_OFFSET, -16)),
        ("05 03 8001", (Saved.AT_OFFSET, -1024)),
        ("11 03 7e", (Saved.AT_OFFSET, 16)),
        ("2f 03 02", (Saved.AT_OFFSET, 16)),
        ("07 03", (Saved.UNDEFINED,)),
        ("08 03", (Saved.SAME_VALUE,)),
        ("09 03 05", (Saved.IN_REGISTER, 5)),
        ("14 03 02", (Saved.IS_OFFSET, -16)),
        ("15 03 7e", (Saved.IS_OFFSET, 16)),
        ("10 03 02 7708", (Saved.AT_EXPRESSION, 0, b"\x77\x08")),
        ("16 03 02 7708", (Saved.IS_EXPRESSION, 0, b"\x77\x08")),
        ("2e 10 83 02 00", (Saved.AT_OFFSET, -16)),
        ("83 02 0a 83 04 0b", (Saved.AT_OFFSET, -16)),
        ("83 02 84 03 90 05 c4 06 10", (Saved.AT_OFFSET, -16)),
    ],
)
def test_register_instructions(program, expected):
    (row,) = rows_of(bytes.fromhex(program))
    assert row.rule.registers == (RegisterRule(3, *expected), RETURN_ADDRESS)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("0c 06 10", Cfa(6, 16)),
        ("12 06 7e", Cfa(6, 16)),
        ("0d 06", Cfa(6, 8)),
        ("0e 8002", Cfa(7, 256)),
        ("13 7c", Cfa(7, 32)),
        ("0f 02 7708", Cfa(expression=b"\x77\x08")),
        ("0f 02 7708 0d 06", Cfa(6, 8)),
        ("0a 0c 06 10 0b", Cfa(7, 8)),
    ],
)
def test_cfa_instructions(program, expected):
    assert [row.rule.cfa for row in rows_of(bytes.fromhex(program))] == [expected]


def test_ways_to_advance():
    program = bytes.fromhex("41 02 10 03 0001 04 00000100 01") + struct.pack("<Q", START + 0x20000)
    rows = rows_of(program + bytes.fromhex("04 00000001 0e 10"), size=0x30000)
    assert [row.start - START for row in rows] == [0, 1, 0x11, 0x111, 0x10111, 0x20000]
    assert rows[-1].end == START + 0x30000
    assert len({id(row.rule) for row in rows + rows_of(b"")}) == 1


FIELD = ADDRESS + len(cie()) + 8


@pytest.mark.parametrize(
    ("encoding", "pointers"),
    [
        (0x00, struct.pack("<QQ", START, 16)),
        (0x01, bytes.fromhex("8020 10")),
        (0x02, struct.pack("<HH", START, 16)),
        (0x03, struct.pack("<II", START, 16)),
        (0x09, bytes.fromhex("8020 10")),
        (0x10, struct.pack("<qQ", START - FIELD, 16)),
        (0x1A, struct.pack("<hh", START - FIELD, 16)),
        (0x1B, struct.pack("<ii", START - FIELD, 16)),
        (0x1C, struct.pack("<qq", START - FIELD, 16)),
        (0x50, bytes(-FIELD % 8) + struct.pack("<QQ", START, 16)),
    ],
)
def test_pointer_encodings(encoding, pointers):
    table = JitFrameIndex(with_fde(cie(data=bytes([encoding])), pointers=pointers), ADDRESS)
    assert table.ranges() == [(START, START + 16)]


def test_arm64_with_signed_return_addresses():
    common = cie(b"zPLRBG", b"\x9b\1\2\3\4\x1b\x04", b"\x04\x78\x1e", bytes([0x0C, 31, 0]))
    table = JitFrameIndex(with_fde(common, bytes.fromhex("41 2d 41 0e20 9d04 9e03")), ADDRESS)
    assert table.row_at(START + 7).rule == FrameRule(Cfa(31, 0), (), 30)
    saved = (RegisterRule(29, Saved.AT_OFFSET, -32), RegisterRule(30, Saved.AT_OFFSET, -24))
    assert table.row_at(START + 8).rule == FrameRule(Cfa(31, 32), saved, 30)


def test_long_format():
    body = struct.pack("<IQQB", len(cie()) + 12, START, 16, 0)
    data = cie() + struct.pack("<IQ", 0xFFFFFFFF, len(body)) + body
    assert JitFrameIndex(data, ADDRESS).ranges() == [(START, START + 16)]


@pytest.mark.parametrize("tail", [b"", b"\0\0\0\0junk", b"\x01\x1b\x03\x3b" * 5, b"\xff" * 7])
def test_what_follows_the_last_entry_is_ignored(tail):
    assert JitFrameIndex(with_fde(cie()) + tail, ADDRESS).ranges() == [(START, START + 0x100)]


@pytest.mark.parametrize(
    "program",
    [b"\x3f", b"\x0b", b"\x0a" * 100, b"\x0e" + b"\x80" * 30, b"\x0f\x20", b"\x41" * 40_000],
    ids=["unknown", "nothing remembered", "too deep", "long number", "cut short", "too many rows"],
)
def test_a_bad_program_costs_only_its_function(program):
    problems = []
    data = with_fde(with_fde(cie(), program, size=0x10000), start=0x20000)
    table = JitFrameIndex(data, ADDRESS, lambda: problems.append(1))
    assert table.row_at(START) is None
    assert table.ranges() == [(0x20000, 0x20100)]
    assert problems == [1]


def test_overlapping_functions_are_cut_apart():
    table = JitFrameIndex(with_fde(with_fde(cie(), start=START + 16)), ADDRESS)
    assert table.ranges() == [(START, START + 16), (START + 16, START + 0x110)]


@given(st.binary(max_size=40), st.binary(max_size=10), st.binary(max_size=40))
def test_any_bytes_give_ordered_rows(program, rules, tail):
    table = JitFrameIndex(with_fde(cie(rules=ENTRY_RULES + rules), program) + tail, ADDRESS)
    rows = table.rows_between(0, 1 << 64)
    edges = [edge for row in rows for edge in (row.start, row.end)]
    assert edges == sorted(edges)
    assert all(table.row_at(row.start) == row for row in rows)
