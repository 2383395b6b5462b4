import re
import struct
import zlib

import pytest

from tests.unit.elf.programs import build, drop_section_headers, load, nm, parse, run
from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import PF_X, PT_LOAD, SHF_COMPRESSED, ElfError, ElfFile, Section

HEADER = b"\x7fELF\2\1\1".ljust(64, b"\0")


@pytest.mark.parametrize("data", [b"", b"#!/bin/sh\n" * 9, HEADER[:40], b"\x7fELF\2\2" + bytes(58)])
def test_other_files_are_refused(data):
    with pytest.raises(ElfError):
        ElfFile(BytesReader(data))


@pytest.mark.parametrize(("flag", "machine"), [("-m64", 62), ("-m32", 3)])
def test_headers_agree_with_binutils(tmp_path, flag, machine):
    flags = (flag, "-nostdlib", "-Wl,--build-id=0x0123456789abcdef")
    path = build(tmp_path, *flags, source="int _start(int n) { return n + 1; }")
    elf = parse(path)
    assert (elf.is_64bit, elf.machine) == (flag == "-m64", machine)
    assert elf.entry == nm(path)["_start"][0]
    assert elf.build_id == "0123456789abcdef"
    listed = re.findall(r"\] (\.\S+) +\w+ +(\w+) (\w+) (\w+)", run("readelf", "-SW", path))
    assert [(s.name, s.address, s.offset, s.size) for s in elf.sections[1:]] == [
        (name, *(int(number, 16) for number in numbers)) for name, *numbers in listed
    ]
    text = elf.section(".text")
    assert elf.placements(text.offset, text.size)[0] == text.address
    assert elf.read_at(text.address, text.size) == elf.section_data(text) != b""
    assert load(path).symbol_at(elf.entry).name == b"_start"
    assert load(path).frames.function_start(elf.entry + 1) == elf.entry


def test_build_id_without_section_headers(tmp_path):
    path = build(tmp_path, "-Wl,--build-id=0xfeedf00d")
    drop_section_headers(path)
    assert (parse(path).sections, parse(path).build_id) == ([], "feedf00d")


@pytest.mark.parametrize(
    ("code_size", "offset", "size", "address"),
    [
        (0x200, 0, 0x1000, 0x1000),
        (0x200, 0x1000, 0x1000, 0x3000),
        # The middle of this mapping is a byte of the data that shares its last page.
        (0xA20, 0, 0x2000, 0x1000),
        (0x200, 0x2000, 0x1000, None),
    ],
)
def test_a_shared_page_belongs_to_the_executable_segment(code_size, offset, size, address):
    end = 0x5F0 + code_size
    segments = [
        (4, 0, 0, 0x5F0),
        (4 | PF_X, 0x5F0, 0x15F0, code_size),
        (6, end, 0x2000 + end, 0x900),
    ]
    data = bytearray(HEADER)
    struct.pack_into("<Q", data, 0x20, len(HEADER))
    struct.pack_into("<HH", data, 0x36, 56, len(segments))
    for flags, start, place, length in segments:
        data += struct.pack("<II6Q", PT_LOAD, flags, start, place, 0, length, length, 0x1000)
    elf = ElfFile(BytesReader(bytes(data)))
    assert next(iter(elf.placements(offset, size)), None) == address


def test_an_object_file_placed_by_a_jit(tmp_path):
    path = build(tmp_path, "-c")
    offset, size = nm(path)["work"]
    run("objcopy", "--change-section-address", ".text=0x7f0000000000", path)
    module, start = load(path), 0x7F0000000000 + offset
    assert module.symbol_at(start + 1) == (b"work", start, size, "symtab")
    assert module.address_of(b"work") == start
    code = module.elf.section_data(module.elf.section(".text"))
    assert module.elf.read_at(start, size) == code[offset : offset + size]


@pytest.mark.parametrize(("claimed", "size"), [(5000, 5000), (0, 0), (100, 0), (1 << 40, 0)])
def test_a_compressed_section_must_have_the_size_it_claims(claimed, size):
    packed = struct.pack("<IIQQ", 1, 0, claimed, 1) + zlib.compress(bytes(5000))
    section = Section(".debug_frame", 1, SHF_COMPRESSED, 0, len(HEADER), len(packed), 0, 0)
    assert len(ElfFile(BytesReader(HEADER + packed)).section_data(section)) == size
