"""Ruby, PHP and SpiderMonkey: their layouts, the versions they refuse, and hostile memory."""

import functools
import random
import re
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.c_layout import BPF, assert_claims, layout_claims, struct_in
from tests.unit.runtimes.naming import name_stack
from tidprof.elf.byte_reader import BytesReader
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings
from tidprof.profile.model import UNKNOWN_JIT_FRAME, CodeKind, Frame, Module
from tidprof.profile.text import printable
from tidprof.runtimes.php import releases as php
from tidprof.runtimes.reader import Host, UnsupportedRuntimeError
from tidprof.runtimes.registry import runtime_of
from tidprof.runtimes.ruby import releases as ruby
from tidprof.runtimes.scripts import notes
from tidprof.runtimes.scripts.layout import JitRegion, StateShape
from tidprof.runtimes.spidermonkey import layout as spidermonkey

FILES = {
    "Ruby": "lib/*/libruby-3.1.so.3.1",
    "PHP": "bin/php8.2",
    "SpiderMonkey": "bin/js102",
}
STRUCTS = (
    ("thread_state.h", "state_shape", StateShape),
    ("jit_region.h", "jit_region", JitRegion),
    ("runtimes/spidermonkey_layout.h", "spidermonkey_path", spidermonkey.Path),
    ("runtimes/spidermonkey_layout.h", "spidermonkey_layout", spidermonkey.Layout),
    ("runtimes/ruby.h", "ruby_layout", ruby.Layout),
    ("runtimes/php.h", "php_layout", php.Layout),
)


def file_of(runtime):
    return next(Path("/usr").glob(FILES[runtime])).read_bytes()


def module_of(runtime, data):
    return ElfModule(
        ElfFile(BytesReader(data)), FILES[runtime].encode(), lambda _: None, Findings()
    )


@functools.cache
def debians(runtime):
    return module_of(runtime, file_of(runtime))


def attach(module, memory):
    return runtime_of(module).attach(Host(1, module, 0, memory, Findings()))


class Noise(Memory):
    """Full of small numbers and of pointers, as real memory is. Some of it cannot be read."""

    def __init__(self, seed):
        self._seed = seed

    def read(self, address, size):
        chance = random.Random(address ^ self._seed)
        if not 0 <= address < 1 << 64 or size < 0 or chance.random() < 0.1:
            return b""
        words = (chance.getrandbits(chance.choice((3, 8, 16, 47, 64))) for _ in range(64))
        return (struct.pack("<64Q", *words) * (min(size, 1 << 16) // 512 + 1))[:size]


def test_layouts_and_constants_match_the_c():
    text = "".join((BPF / name).read_text() for name in ("script_notes.h", STRUCTS[2][0]))
    constants = re.findall(r"^#define SPIDERMONKEY_\w+ \w+|^enum \w+ {.*?^};", text, re.M | re.S)
    claims = [claim for _, *struct in STRUCTS for claim in layout_claims(*struct)]
    claims += [f"sizeof(struct {name}) <= 8 * LAYOUT_WORDS" for _, name, _ in STRUCTS]
    claims += [f"ROLE_{role.name} == {role.value}" for role in spidermonkey.Role]
    claims += [f"SPIDERMONKEY_{kind.name} == {kind.value}" for kind in spidermonkey.OwnNote]
    claims.append(f"SPIDERMONKEY_PATH_END == {spidermonkey.PATH_END}")
    structs = [struct_in(header, name) for header, name, _ in STRUCTS]

    assert_claims(claims, "\n".join([*constants, *structs, ""]))


@pytest.mark.parametrize(
    ("runtime", "known", "later", "reason"),
    [
        ("PHP", b"By: PHP/8.2.", b"By: PHP/9.0.", r"9\.0\.\d+ publishes no offsets"),
        (
            "SpiderMonkey",
            b"JavaScript-C102.",
            b"JavaScript-C202.",
            r"202\.\S+ publishes no offsets",
        ),
        ("Ruby", struct.pack("<3i", 3, 1, 0), struct.pack("<3i", 5, 1, 0), "is not 3.1 to 4.0"),
    ],
    ids=["PHP", "SpiderMonkey", "Ruby"],
)
def test_a_later_version_is_refused(runtime, known, later, reason):
    with pytest.raises(UnsupportedRuntimeError, match=reason):
        attach(module_of(runtime, file_of(runtime).replace(known, later)), Noise(0))


words = st.integers(0, 2**64 - 1) | st.integers(0, 8)
kinds = st.sampled_from([*notes.NoteKind, *spidermonkey.OwnNote])
values = st.integers(-(2**31), 2**31 - 1) | st.integers(-1, 64)
plain_notes = st.builds(notes.NOTE.pack, words, values, st.integers(0, 9), st.integers(0, 9), kinds)


@st.composite
def described_frames(draw):
    fingerprint, place = draw(st.integers(1, 2**62)), draw(st.integers(0, 99))
    data = notes.NOTE.pack(fingerprint, draw(values), 0, 0, notes.NoteKind.CODE)
    data += notes.DETAILS.pack(*(draw(words) for _ in range(4)))
    for _ in range(notes.TEXTS_PER_CODE):
        text, width = draw(st.binary(max_size=40)), draw(st.integers(0, 4))
        size = draw(st.just(len(text)) | values)
        data += notes.NOTE.pack(draw(words), size, len(text), width, notes.NoteKind.TEXT)
        data += text + bytes(-len(text) % 8)
    return data + notes.NOTE.pack(fingerprint + place, place, 0, 0, notes.NoteKind.FRAME)


@pytest.mark.parametrize("runtime", FILES)
@given(st.lists(plain_notes | described_frames(), max_size=8), st.integers(0, 99))
def test_no_notes_and_no_memory_make_a_reader_raise(runtime, pieces, seed):
    native = Frame("main", CodeKind.NATIVE, Module("program"))
    reader = attach(debians(runtime), Noise(seed))
    reader.refresh(1)
    start = notes.NOTE.pack(0, 0, 0, 0, notes.NoteKind.STATE)
    registers = [(0x7000_0000, 0x1000, 0x1040), (0x7000_0100, 0x1050, 0x1080), (9, 0x1090, 0)]
    frames = [UNKNOWN_JIT_FRAME, UNKNOWN_JIT_FRAME, native]
    named = name_stack(reader, frames, registers, start + b"".join(pieces))

    assert native in named
    assert all(printable(frame.function) == frame.function for frame in named)
    assert min(min(frame.line, frame.start_line) for frame in named) >= 0
