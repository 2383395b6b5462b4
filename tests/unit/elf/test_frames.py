import re
import struct

import pytest

from tests.unit.elf.programs import (
    build,
    drop_section_headers,
    load,
    nm,
    parse,
    patch,
    run,
    system_libc,
)
from tidprof.elf.file import PT_GNU_EH_FRAME
from tidprof.elf.frames import CallFrameInfo
from tidprof.elf.rules import Saved
from tidprof.profile.findings import Findings

X86_64 = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))]
EVERYWHERE = (0, 1 << 64)
DEBUG_FRAME_ONLY = ("-g", "-fno-asynchronous-unwind-tables")


def readelf_functions(path):
    """Yield each FDE's start, end, whether it is a signal frame, and (address, columns) rows."""
    text = run("readelf", "--debug-dump=no-follow-links,frames-interp", path)
    cies = {}
    for block in re.sub(r"(r\d+) \(\w+\)", r"\1", text).split("\n\n"):
        title, *lines = block.strip().split("\n")
        table = [line.split() for line in lines]
        rows = [
            (int(row[0], 16), dict(zip(table[0][1:], row[1:], strict=True))) for row in table[1:]
        ]
        if cie := re.match(r'(\w+) \w+ \w+ CIE "(\w*)"', title):
            cies[cie[1]] = ("S" in cie[2], rows)
        elif fde := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
            start, (is_signal, initial) = int(fde[2], 16), cies[fde[1]]
            yield start, int(fde[3], 16), is_signal, rows or [(start, initial[0][1])]


def as_columns(rule):
    cfa = rule.cfa
    columns = {"CFA": "exp" if cfa.expression else f"{X86_64[cfa.register]}{cfa.offset:+}"}
    for register, how, operand, _ in rule.registers:
        columns["ra" if register == rule.return_register else X86_64[register]] = {
            Saved.UNDEFINED: "u",
            Saved.SAME_VALUE: "s",
            Saved.AT_OFFSET: f"c{operand:+}",
            Saved.IS_OFFSET: f"v{operand:+}",
            Saved.IN_REGISTER: f"r{operand}",
            Saved.AT_EXPRESSION: "exp",
            Saved.IS_EXPRESSION: "vexp",
        }[how]
    return columns


def defined(columns):
    # readelf prints "u" both for an undefined register and for one that has no rule yet.
    return {name: value for name, value in columns.items() if value != "u"}


def assert_agrees_with_readelf(frames, path):
    """Return how many rows were compared."""
    count = 0
    for start, end, is_signal, rows in readelf_functions(path):
        ends = [address for address, _ in rows[1:]] + [end]
        expected = [
            (address, row_end, defined(columns))
            for (address, columns), row_end in zip(rows, ends, strict=True)
            if address < row_end
        ]
        found = frames.rows_between(start, end)
        assert [(r.start, r.end, defined(as_columns(r.rule))) for r in found] == expected
        for row in found:
            assert frames.row_at(row.start) == frames.row_at(row.end - 1) == row
            assert frames.function_start(row.start) == start
            assert row.rule.is_signal_frame == is_signal
        count += len(found)
    assert len(frames.rows_between(*EVERYWHERE)) == count
    return count


def test_agrees_with_readelf_on_all_of_libc():
    findings = Findings()
    libc = system_libc()
    assert assert_agrees_with_readelf(load(libc, findings=findings).frames, libc) > 10_000
    assert not findings.problems


@pytest.mark.parametrize("flags", [("-no-pie",), ("-fuse-ld=gold",), DEBUG_FRAME_ONLY], ids=str)
def test_agrees_with_readelf_however_a_program_is_built(tmp_path, flags):
    path = build(tmp_path, *flags)
    frames = load(path).frames
    assert assert_agrees_with_readelf(frames, path) > 10
    assert frames.row_at(nm(path)["hidden_work"][0])


def test_a_file_without_a_header_is_indexed(tmp_path):
    path = build(tmp_path, "-static", "-Wl,--no-eh-frame-hdr")
    assert parse(path).segment(PT_GNU_EH_FRAME) is None
    assert assert_agrees_with_readelf(load(path).frames, path) > 1000


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_frame(tmp_path, method):
    source = "".join(f"int f{n}(int n) {{ return n * {n}; }}" for n in range(50))
    path = build(tmp_path, "-shared", *DEBUG_FRAME_ONLY, source=source)
    expected = load(path).frames.rows_between(*EVERYWHERE)
    plain = parse(path).section(".debug_frame")
    run("objcopy", f"--compress-debug-sections={method}", path)
    elf = parse(path)
    assert (elf.section(".debug_frame") or elf.section(".zdebug_frame")).size < plain.size
    assert len(expected) >= 50
    assert load(path).frames.rows_between(*EVERYWHERE) == expected


def test_debug_frame_comes_from_the_debug_file_only_after_a_miss(tmp_path):
    path = build(tmp_path, *DEBUG_FRAME_ONLY)
    symbols, expected = nm(path), load(path).frames.rows_between(*EVERYWHERE)
    run("objcopy", "--only-keep-debug", path, tmp_path / "debug")
    run("strip", path)
    assert load(path).frames.row_at(symbols["work"][0]) is None

    calls = []
    frames = CallFrameInfo(
        parse(path), lambda: calls.append(1) or parse(tmp_path / "debug"), lambda: None, pytest.fail
    )
    assert frames.row_at(symbols["_start"][0])
    assert not calls
    assert frames.rows_between(*EVERYWHERE) == expected
    assert calls == [1]


def test_discarded_functions_have_no_rows(tmp_path):
    source = 'void unused(void) { __asm__(".skip 20000"); } int main(void) { return 0; }'
    flags = ("-ffunction-sections", "-Wl,--gc-sections", *DEBUG_FRAME_ONLY)
    frames = load(build(tmp_path, *flags, source=source)).frames
    assert frames.row_at(100) is None


def test_section_headers_are_not_needed(tmp_path):
    path = build(tmp_path)
    expected = load(path).frames.rows_between(*EVERYWHERE)
    drop_section_headers(path)
    assert load(path).frames.rows_between(*EVERYWHERE) == expected != []


def test_function_boundaries(tmp_path):
    path = build(tmp_path)
    frames = load(path).frames
    starts = sorted(function[0] for function in readelf_functions(path))
    assert [frames.next_function_start(at) for at in [0, *starts]] == [*starts, None]
    start, size = nm(path)["work"]
    assert frames.function_start(start + size - 1) == start
    assert frames.function_start(start + size) is None
    assert frames.row_at(start + size) is None
    assert frames.rows_between(start + 1, start + 2) == [frames.row_at(start + 1)]


def test_a_corrupt_fde_costs_only_itself(tmp_path):
    path = build(tmp_path)
    start, size = nm(path)["exported_work"]
    before = load(path).frames.rows_between(*EVERYWHERE)
    listing = run("readelf", "--debug-dump=frames", path)
    offset = int(re.search(rf"(?m)^(\w+) .* pc=0*{start:x}\.", listing)[1], 16)
    patch(path, parse(path).section(".eh_frame").offset + offset, struct.pack("<I", 1 << 30))

    findings = Findings()
    after = load(path, findings=findings).frames.rows_between(*EVERYWHERE)
    assert after == [row for row in before if not start <= row.start < start + size] != before
    assert findings.problems == {"bad_cfi": 1}


@pytest.mark.parametrize(("offset", "byte"), [(0, b"\x07"), (3, b"\xff"), (11, b"\x7f")])
def test_an_unusable_header_is_replaced_by_a_scan(tmp_path, offset, byte):
    path = build(tmp_path)
    expected = load(path).frames.rows_between(*EVERYWHERE)
    patch(path, parse(path).section(".eh_frame_hdr").offset + offset, byte)
    assert load(path).frames.rows_between(*EVERYWHERE) == expected
