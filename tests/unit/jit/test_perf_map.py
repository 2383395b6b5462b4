import os
import re
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.jit.producers import MS, SECOND, FakeMemory, Target, surviving
from tidprof.jit.perf_map.format import parse_lines, parse_name

LINE = re.compile(rb"[ \t]*(?:0[xX])?([0-9a-fA-F]{1,16})[ \t]+(?:0[xX])?([0-9a-fA-F]{1,16})[ \t]+")
PIECES = [b"0x", b"0X", b" ", b" ", b"\t", b"\n", b"\r", b"1f", b"A0", b"0", b"7fffffffff", b"g\0"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12), max_size=8))
def test_parser_agrees_with_a_regular_expression(pieces):
    data = b"10 10 ".join(b"".join(line) + b"\n" for line in pieces)
    expected, offset = [], 7
    for line in data.split(b"\n")[:-1]:
        found = LINE.match(line)
        if found and line[found.end() :][:1] not in b"\r":
            start, size = int(found[1], 16), int(found[2], 16)
            if start > 0 and 0 < size <= 1 << 30 and start + size <= 1 << 57:
                expected.append([start, start + size, offset])
        offset += len(line) + 1
    assert parse_lines(data, 7).entries.T.tolist() == expected


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (b"0x00007f0000001000 0x0000000000000020 int a.B.c(int)\n", b"int a.B.c(int)"),
        (b"1000 20 crlf\r\n", b"crlf"),
        (b"1000 20 JS:*a\nb x.js:1:2\n2000 20 next\n", b"JS:*a\nb x.js:1:2"),
        (b"1000 20 JS:*a x.js:1:2\nnoise:3:4\n", b"JS:*a x.js:1:2"),
        (b"1000 20 plain\nnoise\n", b"plain"),
    ],
)
def test_names(text, name):
    assert parse_name(text) == name


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 12), st.integers(1, 50)), max_size=30))
def test_samples_with_sizes_see_exactly_the_lines_that_existed(steps):
    with tempfile.TemporaryDirectory() as directory:
        target, model, samples = Target(Path(directory)), [], []
        for number, (start, size, address) in enumerate(steps):
            model.append((start, start + size, b"f%d" % number))
            samples.append((target.append_map(b"%x %x f%d\n" % (start, size, number)), address))
        target.refresh(100 * SECOND)
        for number, (size, address) in enumerate(samples):
            later = (entry for entry in model[number + 1 :] if entry[0] <= address < entry[1])
            expected = surviving(model[: number + 1], address) or next(later, None)
            assert target.name(number * SECOND, address, size) == (expected and expected[2])


def test_without_sizes_a_name_that_changed_between_polls_is_ambiguous(target):
    target.append_map(b"1000 20 old\n3000 20 steady\n")
    target.refresh(SECOND)
    target.append_map(b"1000 20 new\n2000 20 only\n3000 20 steady\n")
    target.refresh(2 * SECOND)
    assert target.name(SECOND, 0x1000) == b"old"
    names = [target.name(SECOND + MS, address) for address in (0x1000, 0x2000, 0x3000)]
    assert names == [None, b"only", b"steady"]
    assert target.findings.problems == {"ambiguous_jit_name": 1}
    assert target.name(2 * SECOND, 0x1000) == b"new"


def test_nothing_is_named_after_the_last_poll(target):
    size = target.append_map(b"1000 20 old\n")
    target.refresh(SECOND)
    assert target.name(SECOND, 0x1000, size) == b"old"
    assert not target.code_map.is_settled(2 * SECOND)
    assert target.name(2 * SECOND, 0x1000, target.append_map(b"1000 20 new\n")) is None


def test_a_map_that_appears_later_names_waiting_samples(target):
    target.refresh(SECOND)
    assert target.name(SECOND, 0x1000) is None
    assert target.code_map.perf_map_file is None
    assert not target.code_map.sources
    target.append_map(b"1000 20 f\n")
    target.refresh(2 * SECOND)
    assert not target.findings.sources
    assert target.name(SECOND, 0x1000) == b"f"
    assert target.findings.sources == target.code_map.sources == {"perf_map"}


def test_half_a_line_waits_for_its_end(target):
    target.append_map(b"1000 20 na")
    target.refresh(SECOND)
    assert not target.code_map.is_settled(MS)
    assert target.name(MS, 0x1000) is None
    size = target.append_map(b"me\n")
    target.refresh(2 * SECOND)
    assert target.name(2 * SECOND, 0x1000, size) == b"name"


def test_a_last_line_needs_no_line_break_once_the_process_has_ended(target):
    size = target.append_map(b"1000 20 last")
    target.code_map.finish()
    assert target.code_map.is_settled(time.monotonic_ns() + SECOND)
    assert target.name(SECOND, 0x1000, size) == b"last"


def test_a_bad_line_costs_only_itself(target):
    long_name = b"x" * 600_000
    size = target.append_map(
        b"1000 20 a\nzz\n1000 ffffffffff b\n2000 20 %s\n3000 1 c\n" % long_name
    )
    target.refresh(SECOND)
    names = [target.name(SECOND, address, size) for address in (0x1000, 0x2000, 0x3000)]
    assert names == [b"a", long_name[:4096], b"c"]
    assert target.findings.problems == {"malformed_perf_map_line": 2}


def test_an_asm_js_module_does_not_rename_its_builtin(target):
    size = target.append_map(b"1000 e0 Builtin:InstantiateAsmJs\n1000 e0 JS:Module a.js:1:1\n")
    target.refresh(SECOND)
    assert target.name(SECOND, 0x1010, size) == b"Builtin:InstantiateAsmJs"


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.parametrize("extra", [b"", b"5000 20 more\n"])
def test_a_new_snapshot_takes_over_and_earlier_samples_keep_theirs(target, is_replaced, extra):
    size = target.append_map(b"1000 20 old\n2000 20 same\n3000 20 gone\n")
    target.refresh(SECOND)
    if is_replaced:
        target.map_path.unlink()
    time.sleep(0.02)
    target.map_path.write_bytes(b"1000 20 new\n2000 20 same\n4000 20 come\n" + extra)
    target.refresh(2 * SECOND)
    target.refresh(3 * SECOND)

    def names(time_ns, size):
        return [target.name(time_ns, at, size) for at in (0x1000, 0x2000, 0x3000, 0x4000)]

    assert names(SECOND, size) == [b"old", b"same", b"gone", b"come"]
    assert names(SECOND + MS, size)[:2] == [None, b"same"]
    assert names(3 * SECOND, target.code_map.perf_map_file.size) == [b"new", b"same", None, b"come"]


def test_a_rewritten_line_is_not_read_as_the_old_one(small_limits, target):
    filler = b"9000 20 filler\n" * 10
    size = target.append_map(filler + b"1000 20 old\n")
    target.refresh(SECOND)
    target.map_path.write_bytes(filler + b"1000 20 new\n")
    assert target.name(SECOND, 0x1000, size) is None


@pytest.mark.parametrize("kind", ["a FIFO", "a symbolic link"])
def test_other_kinds_of_file_are_refused_once(target, kind):
    if kind == "a FIFO":
        os.mkfifo(target.map_path)
    else:
        target.map_path.with_name("real").write_bytes(b"1000 20 f\n")
        target.map_path.symlink_to("real")
    target.refresh(SECOND)
    target.refresh(2 * SECOND)
    assert target.name(SECOND, 0x1000) is None
    assert target.findings.problems == {"refused_perf_map": 1}
    assert kind in target.findings.notes[0]


def test_another_users_file_is_refused(tmp_path):
    target = Target(tmp_path, user_ids=[54321])
    target.append_map(b"1000 20 f\n")
    if os.getuid() == 0:
        os.chown(target.map_path, 12345, -1)
    target.refresh(SECOND)
    assert target.name(SECOND, 0x1000) is None
    assert "another user" in target.findings.notes[0]


def started_after_map(directory, memory=None):
    Target(directory).append_map(b"1000 20 stale\n")
    time.sleep(0.06)
    return Target(directory, memory, started_wall_ns=time.time_ns())


def test_only_lines_appended_to_a_stale_map_are_believed(tmp_path):
    target = started_after_map(tmp_path)
    target.refresh(SECOND)
    size = target.append_map(b"2000 20 fresh\n")
    target.refresh(2 * SECOND)
    assert [target.name(2 * SECOND, at, size) for at in (0x1000, 0x2000)] == [None, b"fresh"]
    assert target.findings.problems == {"stale_perf_map": 1}


@pytest.mark.parametrize("is_seen_stale", [False, True])
@pytest.mark.parametrize("name", [b"stale", b"longer than before"])
def test_a_stale_map_that_is_truncated_is_believed(tmp_path, is_seen_stale, name):
    target = started_after_map(tmp_path)
    if is_seen_stale:
        target.refresh(SECOND)
    with target.map_path.open("wb", buffering=0) as file:
        file.write(b"1000 20 %s\n" % name)
        target.refresh(2 * SECOND)
    assert target.name(2 * SECOND, 0x1000) == name


@pytest.mark.parametrize(("memory_size", "name"), [(1 << 20, None), (1, b"fresh")])
def test_lines_already_appended_to_stale_ones_count_only_in_a_new_layout(
    tmp_path, memory_size, name
):
    target = started_after_map(tmp_path, FakeMemory(memory_size))
    with target.map_path.open("ab", buffering=0) as file:
        file.write(b"2000 20 fresh\n")
        target.refresh(SECOND)
    assert target.name(SECOND, 0x2000) == name


def test_lines_dropped_from_memory_are_found_in_the_file(small_limits, target):
    model = [(0x1000 + 16 * n, 0x1010 + 16 * n, b"f%d" % n) for n in range(600)]
    model[300:300] = [(0x1108, 0x1118, b"over two")]
    size = target.append_map(b"".join(b"%x %x %s\n" % (a, b - a, name) for a, b, name in model))
    target.refresh(SECOND)
    for address in range(0xFF0, 0x3600, 8):
        expected = surviving(model, address)
        assert target.name(SECOND, address, size) == (expected and expected[2])


def test_a_sample_older_than_an_overflowing_queue_gets_no_later_name(small_limits, target):
    size = target.append_map(b"1000 20 first\n")
    last_size = target.append_map(b"".join(b"1000 20 f%d\n" % n for n in range(100)))
    target.refresh(2 * SECOND)
    assert target.name(SECOND, 0x1000, size) is None
    assert target.name(2 * SECOND, 0x1000, last_size) == b"f99"


def test_only_overwritten_answers_are_withdrawn(target):
    size = target.append_map(b"1000 20 a\n2000 20 b\n")
    new_size = target.append_map(b"1010 20 c\n3000 20 d\n")
    target.refresh(SECOND)
    assert [target.name(MS, at, size) for at in (0x1000, 0x2000)] == [b"a", b"b"]
    assert not target.code_map.advance(2 * MS, size)
    assert list(target.code_map.advance(3 * MS, new_size)) == [(0x1000, 0x1020)]
