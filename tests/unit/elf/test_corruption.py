import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.elf.programs import build, drop_section_headers, parse
from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import ElfError, ElfFile
from tidprof.elf.module import ElfModule
from tidprof.process.files import OpenFile
from tidprof.profile.findings import Findings

EXTREMES = [b"\0", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, b"\xff" * 8, bytes(8)]
BUILDS = {
    "plain": (),
    "debug_frame": ("-g", "-gz", "-fno-asynchronous-unwind-tables"),
    "no_header": ("-Wl,--no-eh-frame-hdr",),
    "no_sections": ("-shared", "-fPIC"),
    "object": ("-c",),
}


@pytest.fixture(scope="module", params=BUILDS)
def sample(request, tmp_path_factory):
    """The path of a file, the ranges of it that hold anything, and addresses of its code."""
    path = build(tmp_path_factory.mktemp("sample"), *BUILDS[request.param])
    elf = parse(path)
    size = elf.source.size
    areas = [range(64), range(64, 65 + 56 * len(elf.segments))]
    areas.append(range(size - 64 * len(elf.sections), size))
    areas += [range(s.offset, s.offset + s.size) for s in elf.sections if s.size]
    code = [s for s in elf.sections if s.name.startswith((".text", ".plt"))]
    addresses = [at for s in code for at in range(s.address, s.address + s.size, 24)]
    if request.param == "no_sections":
        drop_section_headers(path)
    return path, areas, [*addresses, (1 << 64) - 1]


def use_everything(elf, addresses):
    """Return the symbols found, having checked what holds for any input."""
    module = ElfModule(elf, b"/program", lambda _: elf.source, Findings())
    edges = [edge for row in module.frames.rows_between(0, 1 << 64) for edge in row[:2]]
    assert edges == sorted(edges)
    module.address_of(b"work")
    for section in elf.sections:
        elf.section_data(section)
    for address in addresses:
        elf.placements(address, 0x1000)
        module.frames.next_function_start(address)
        if row := module.frames.row_at(address):
            assert row.start <= address < row.end
        if symbol := module.symbol_at(address):
            assert symbol.start <= address < symbol.start + max(symbol.size, 1)
    return [module.symbol_at(address) for address in addresses]


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(seed=st.integers(0, 1 << 32))
def test_corrupt_files_never_raise(sample, seed):
    path, areas, addresses = sample
    data, chance = bytearray(path.read_bytes()), random.Random(seed)
    for area in chance.choices(areas + areas[1:3] * 8, k=chance.randint(1, 30)):
        at, damage = chance.choice(area), chance.choice([*EXTREMES, chance.randbytes(2)])
        data[at : at + len(damage)] = damage
    try:
        elf = ElfFile(BytesReader(bytes(data)))
    except ElfError:
        return
    use_everything(elf, addresses)


@settings(max_examples=40)
@given(kept=st.floats(0, 1))
def test_a_file_truncated_while_open_gives_no_new_names(sample, kept):
    path, _, addresses = sample
    data = path.read_bytes()
    whole = use_everything(parse(path), addresses)
    source = OpenFile(os.memfd_create("truncated"))
    os.write(source.fd, data)
    elf = ElfFile(source)
    assert elf.sections == parse(path).sections
    os.ftruncate(source.fd, int(len(data) * kept))
    for found, expected in zip(use_everything(elf, addresses), whole, strict=True):
        assert found in (None, expected)
