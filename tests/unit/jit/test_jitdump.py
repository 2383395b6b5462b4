import struct
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.jit.producers import (
    MS,
    OWN_PID,
    SECOND,
    Target,
    close,
    dummy_unwind,
    header,
    lines,
    load,
    machine_code,
    move,
    record,
    surviving,
    unwind,
)
from tidprof.jit.jitdump.format import Context, parse_records

V8 = header(padding=0xDEADBEEF)
PLACES = st.integers(1, 12).map(lambda n: n * 32)


@given(st.lists(st.tuples(st.booleans(), PLACES, PLACES, st.integers(0, 150)), max_size=20))
def test_loads_and_moves_agree_with_a_naive_model_however_the_file_arrives(steps):
    with tempfile.TemporaryDirectory() as directory:
        target, model, held = Target(Path(directory)), [], b""
        target.begin_dump(is_direct=False)
        history = []
        for number, (is_move, place, other, cut) in enumerate(steps, 1):
            stamp, moved = number * 200 * MS, surviving(model, other)
            if is_move and moved and moved[2]:
                held += move(stamp, moved[0], place)
                model += [(*moved[:2], None, 0), (place, place + 64, *moved[2:])]
            else:
                held += unwind(stamp, 16 + number) + load(stamp, place, b"f%d" % number)
                model.append((place, place + 64, b"f%d" % number, 16 + number))
            target.append_dump(held[:cut])
            held = held[cut:]
            target.refresh(stamp)
            history.append((stamp + MS, list(model)))
        target.append_dump(held, close(5 * SECOND))
        target.refresh(5 * SECOND)
        for time_ns, entries in history:
            for address in range(40, 450, 32):
                expected, code = surviving(entries, address), target.code(time_ns, address)
                if expected is None or expected[2] is None:
                    assert code is None
                else:
                    frame_size = code.row_at(address).rule.cfa.offset
                    assert (code.start, code.end, code.name, frame_size) == expected
        assert not target.findings.problems


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=8))
def test_damage_costs_only_the_function_that_it_hits(place, noise):
    groups = [
        lines(SECOND, n << 8, [(n << 8, 1, b"a")]) + unwind(SECOND, 16) + load(SECOND, n << 8, b"f")
        for n in range(1, 6)
    ]
    damaged = bytearray(groups[2])
    place %= len(damaged) - len(noise) + 1
    damaged[place : place + len(noise)] = noise
    data = b"".join([*groups[:2], damaged, *groups[3:]])
    entries = parse_records(data, 40, 40 + len(data), Context(OWN_PID, 2 * SECOND)).entries
    whole = [start >> 8 for start, *rest in entries.T.tolist() if all(rest)]
    assert {1, 2, 4, 5} <= set(whole)


@pytest.mark.parametrize(
    ("offset", "noise"), [(0, b"\xee"), (4, b"\0\0"), (6, b"\x7f"), (15, b"\x7f"), (45, b"\x01")]
)
def test_a_corrupt_load_is_counted_and_does_not_leave_the_old_name(target, offset, noise):
    bad = bytearray(load(2 * SECOND, 0x1000, b"new"))
    bad[offset : offset + len(noise)] = noise
    target.begin_dump(load(SECOND, 0x1000, b"old"), unwind(2 * SECOND, 48), bad)
    target.append_dump(load(3 * SECOND, 0x2000, b"next"))
    target.refresh(4 * SECOND)
    assert target.name(4 * SECOND, 0x1000) is None
    assert target.name(4 * SECOND, 0x2000) == b"next"
    assert target.frame_size(4 * SECOND, 0x2010) is None
    assert target.findings.problems == {"corrupt_jitdump_record": 1}


def test_unknown_records_and_large_code_are_skipped(target):
    big = load(SECOND, 0x100000, b"big", machine_code(1, 700_000))
    target.begin_dump(record(9, SECOND, b"abc"), big, load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    assert [target.name(SECOND, at) for at in (0x1A0000, 0x1000)] == [b"big", b"f"]
    assert not target.findings.problems


def test_a_file_that_is_no_jitdump_is_noted_and_holds_up_nothing(target):
    target.begin_dump(head=bytes(100))
    target.refresh(SECOND)
    assert target.findings.problems == {"corrupt_jitdump": 1}
    assert target.code_map.is_settled(MS)


@pytest.mark.parametrize("quirk", [{}, {"error": 8}, {"error": -8}, {"header_first": True}])
def test_rules_line_up_with_the_code_also_after_a_move(target, quirk):
    code = machine_code(1, 61)
    target.begin_dump(unwind(SECOND, 48, 61, **quirk), load(SECOND, 0x1000, b"f", code))
    target.append_dump(move(2 * SECOND, 0x1000, 0x5000, 61))
    target.refresh(3 * SECOND)
    for time_ns, start in ((SECOND, 0x1000), (2 * SECOND, 0x5000)):
        found = target.code(time_ns, start)
        rows = [found.row_at(start + offset) for offset in (3, 4)]
        spans = [(row.start - start, row.end - start, row.rule.cfa.offset) for row in rows]
        assert spans == [(0, 4, 8), (4, 61, 48)]
        assert found.row_at(start + 61) is None
        assert found.read(start + 50, 64) == code[50:]
    assert target.name(2 * SECOND, 0x1000) is None


def test_a_dummy_unwind_record_gives_no_rules(target):
    target.begin_dump(dummy_unwind(SECOND), load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    assert target.frame_size(SECOND, 0x1010) is None
    assert not target.findings.problems


def test_a_move_of_unknown_code_leaves_no_name(target):
    target.begin_dump(load(SECOND, 0x1000, b"f"), move(2 * SECOND, 0x8000, 0x1000))
    target.refresh(3 * SECOND)
    assert target.name(3 * SECOND, 0x1000) is None
    assert target.findings.problems == {"jitdump_move_of_unknown_code": 1}


@pytest.mark.parametrize(
    ("head", "skew", "files", "file"),
    [
        (header(), 0, (b"a.c", b"\xff"), b"a.c"),
        (header(), 0x40, (b"a.c", b"a.c"), b"a.c"),
        (V8, 0x40, (b"a.js", b"\xff"), b"a.js"),
        (V8, 0x40, (b"ok\0\0\x99\0", b"ok\0\0\x99\0"), b""),
    ],
)
def test_lines(target, head, skew, files, file):
    entries = [(0x1000 + skew, 7, files[0]), (0x1020 + skew, 9, files[1])]
    target.begin_dump(lines(SECOND, 0x1000, entries), load(SECOND, 0x1000, b"f"), head=head)
    target.append_dump(move(2 * SECOND, 0x1000, 0x5000))
    target.refresh(3 * SECOND)
    code = target.code(2 * SECOND, 0x5000)
    positions = [code.position_at(at) for at in (0x4FFF, 0x501F, 0x5020, 0x5040)]
    assert positions == [None, (file, 7), (file, 9), None]


def test_a_name_that_may_be_stale_needs_a_later_record_or_the_same_bytes(target):
    target.begin_dump(load(SECOND, 0x1000, b"f"), load(2 * SECOND, 0x2000, b"g"), is_direct=False)
    target.refresh(5 * SECOND)
    assert target.code_map.is_settled(SECOND + MS)
    assert target.name(SECOND + MS, 0x1000) == b"f"
    assert not target.code_map.is_settled(3 * SECOND)
    assert target.name(3 * SECOND, 0x1000) is None
    target.memory.write(0x1000, machine_code(b"f"))
    assert target.name(3 * SECOND + MS, 0x1000) == b"f"
    target.memory.write(0x1030, b"patch")
    assert target.name(3 * SECOND + 2 * MS, 0x1000) is None


def test_a_writer_without_a_stream_is_prompt_until_it_shows_otherwise(target):
    target.begin_dump(load(SECOND, 0x1000, b"f"))
    target.refresh(5 * SECOND)
    assert target.code_map.is_settled(4 * SECOND)
    target.append_dump(load(2 * SECOND, 0x2000, b"held back"))
    target.refresh(9 * SECOND)
    assert not target.code_map.is_settled(8 * SECOND)


def test_a_dump_that_stops_in_mid_record_is_given_up_for_the_perf_map(target):
    target.begin_dump(load(SECOND, 0x1000, b"f"), load(SECOND, 0x2000, b"g")[:70])
    size = target.append_map(b"2000 40 g\n")
    target.refresh(2 * SECOND)
    assert not target.code_map.is_settled(SECOND + MS)
    target.refresh(4 * SECOND)
    assert target.code_map.is_settled(3 * SECOND)
    assert [target.name(3 * SECOND, at, size) for at in (0x1000, 0x2000)] == [None, b"g"]


@pytest.mark.parametrize(("tail", "name"), [(b"", b"f"), (load(SECOND, 0x1000, b"g")[:30], None)])
def test_after_a_crash_only_the_samples_own_bytes_vouch_for_a_name(target, tail, name):
    target.begin_dump(load(SECOND, 0x1000, b"f"), tail, is_direct=False)
    target.memory.data.clear()
    target.code_map.finish()
    assert target.code_map.is_settled(2 * SECOND)
    assert target.name(2 * SECOND, 0x1000) == name
    assert target.name(3 * SECOND, 0x1008, seen=machine_code(b"f")[8:]) == b"f"


def test_stamps_from_another_clock_are_replaced_by_the_polls(target):
    target.begin_dump(load(time.time_ns(), 0x1000, b"old"))
    target.refresh(SECOND)
    target.append_dump(load(time.time_ns(), 0x1000, b"new"))
    target.refresh(2 * SECOND)
    target.refresh(4 * SECOND)
    assert target.name(SECOND, 0x1000) == b"old"
    assert target.name(1800 * MS, 0x1000) is None
    assert target.name(1900 * MS, 0x1000, seen=machine_code(b"new")) == b"new"
    assert target.name(3 * SECOND, 0x1000) == b"new"


def test_a_forked_child_has_only_what_its_parent_had_at_the_fork(tmp_path):
    target, now = Target(tmp_path, started_wall_ns=time.time_ns()), time.monotonic_ns()
    before, after = now - SECOND, now + 100 * MS
    records = load(before, 0x1000, b"shared", pid=77), load(after, 0x1000, b"parent's", pid=77)
    target.begin_dump(*records, load(after, 0x2000, b"own"), head=header(pid=77))
    target.refresh(now + SECOND)
    assert [target.name(now + SECOND, at) for at in (0x1000, 0x2000)] == [b"shared", b"own"]


def test_a_rewritten_dump_is_read_afresh(target):
    target.begin_dump(load(SECOND, 0x1000, b"old"))
    target.refresh(2 * SECOND)
    old = target.code(2 * SECOND, 0x1000)
    target.dump_path.write_bytes(header(created=1) + load(3 * SECOND, 0x2000, b"newer"))
    target.refresh(4 * SECOND)
    assert [target.name(4 * SECOND, at) for at in (0x1000, 0x2000)] == [None, b"newer"]
    assert old.read(0x1000, 8) == b""


def test_records_dropped_from_memory_are_found_in_the_file(small_limits, target):
    starts = range(0x1000, 0x1000 + 64 * 300, 64)
    target.begin_dump(*(unwind(SECOND, 32) + load(SECOND, at, b"%x" % at) for at in starts))
    target.append_dump(move(SECOND, starts[-1], 0x90000))
    target.refresh(2 * SECOND)
    for start in starts[:-1]:
        assert target.name(SECOND, start + 9) == b"%x" % start
        assert target.frame_size(SECOND, start + 9) == 32
    assert target.name(SECOND, starts[-1]) is None


def test_a_load_without_its_code_still_names_it(target):
    body = struct.pack("<II4Q", OWN_PID, 0, 0x1000, 0x1000, 64, 1) + b"f\0"
    target.begin_dump(record(0, SECOND, body), load(SECOND, 0x2000, b"g"))
    target.refresh(2 * SECOND)
    code = target.code(SECOND, 0x1000)
    assert (code.name, code.read(0x1000, 8)) == (b"f", b"")
