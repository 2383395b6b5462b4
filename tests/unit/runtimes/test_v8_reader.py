"""The reader, on a made-up heap that is laid out as node 26 publishes."""

import functools
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.live.tools import tool
from tests.unit.runtimes.naming import name_stack
from tidprof.elf.file import ElfFile
from tidprof.elf.module import ElfModule
from tidprof.kernel.hashing import mix
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings
from tidprof.profile.model import UNKNOWN_JIT_FRAME, CodeKind, Frame, Module
from tidprof.runtimes.reader import Host, UnsupportedRuntimeError
from tidprof.runtimes.v8.build import Build, read_build
from tidprof.runtimes.v8.layout import NOTE, WITNESS_MASK
from tidprof.runtimes.v8.reader import V8Reader

BASE, THREAD, FP = 0x100000, 77, 0x7000
ONE_BYTE, CONS = 0x28, 0x29
TRAMPOLINE = Frame("Builtins_InterpreterEntryTrampoline", CodeKind.NATIVE, Module("node"))
CALLEE = Frame("memcpy", CodeKind.NATIVE, Module("libc"))
SOURCE = b"\n\nfunction work() {\n  call();\n}"


class Library:
    def __init__(self, path):
        self._path, self.size = path, path.stat().st_size

    def read(self, offset, size):
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read(size)


@functools.cache
def node_26():
    path = tool("static-node-26", "node")
    return ElfModule(ElfFile(Library(path)), bytes(path), lambda _: None, Findings())


def smi(value):
    return value << 32


class World(Memory):
    """One interpreted function, which was sampled in its call."""

    def __init__(self):
        self.data, self.findings, self.reads = bytearray(), Findings(), 0
        self.reader = V8Reader(Host(1, node_26(), 0, self, self.findings))
        build = read_build(node_26())[0]
        self.meta_map = BASE + 1
        self.add({0: self.meta_map, 8: build.meta_map_type << 32})
        self.name = self.string(b"work", 0xABCD)
        self.script = self.new(
            build.script_type,
            {8: self.string(SOURCE), 16: self.string(b"a\x1b.js"), build.script_id: smi(9)},
        )
        fields = {8: 1 << 12, 32: smi(15), 40: smi(len(SOURCE)), 48: self.name}
        self.scope = self.new(build.scope_type, fields)
        table = {8: smi(2), 16: 0x5C02}  # at offset 0, character 22
        fields = {24: self.new(min(build.byte_array_types), table)}
        fields = {8: self.new(build.bytecode_type, fields), 24: self.scope, 40: self.script}
        self.shared = self.new(build.shared_type, fields | {56: 3 << 32})
        key = mix(THREAD, smi(9), len(SOURCE), 3) & ~WITNESS_MASK
        function = key | mix(4 << 32 | 0xABCD, 0) & WITNESS_MASK
        self.note = NOTE.pack(FP, build.bytecode_data - 1, 1234, self.shared, function)

    def read(self, address, size):
        self.reads += 1
        return bytes(self.data[address - BASE :][:size]) if address >= BASE else b""

    def add(self, fields):
        pointer = BASE + len(self.data) + 1
        self.data += bytes(96)
        self.change(pointer, fields)
        return pointer

    def change(self, pointer, fields):
        for offset, value in fields.items():
            struct.pack_into("<Q", self.data, pointer - 1 - BASE + offset, value)

    def new(self, instance_type, fields):
        return self.add({0: self.add({0: self.meta_map, 8: instance_type << 32})} | fields)

    def string(self, text, string_hash=0):
        pointer = self.new(ONE_BYTE, {8: len(text) << 32 | string_hash})
        struct.pack_into(f"{len(text)}s", self.data, pointer - BASE + 15, text)
        return pointer

    def frame(self, frame=TRAMPOLINE, thread=THREAD, sp=FP - 64, address=BASE + 500):
        registers = [(1, 8, 16), (2, 32, 48), (address, sp, FP), (4, FP + 16, FP + 99)]
        notes = struct.pack("<Q", thread) + self.note
        frames = [CALLEE, CALLEE, frame, CALLEE]
        named = name_stack(self.reader, frames, registers, notes)
        assert [*named[:2], named[-1]] == [CALLEE] * 3
        self.inlined = named[2:-2]
        return named[-2]


def test_an_interpreted_frame():
    world = World()
    frame = world.frame()
    assert frame.identity == ("work", "[jit]", "a\\x1b.js", 3)
    assert (frame.line, frame.tier, frame.kind) == (4, "interpreted", CodeKind.INTERPRETED)
    assert world.findings.sources == {"v8"}


def test_a_frame_that_is_not_built_yet_is_not_named():
    assert World().frame(sp=FP - 8) == TRAMPOLINE


def test_a_moved_function_is_followed():
    world = World()
    copy = world.add({})
    world.data[copy - 1 - BASE :] = world.read(world.shared - 1, 96)
    world.change(world.shared, {0: copy - 1, 24: 0})
    assert world.frame().function == "work"


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.change(world.shared, {56: 4 << 32}),
        lambda world: world.change(world.shared, {0: world.meta_map}),
        lambda world: world.change(world.script, {64: smi(10)}),
        lambda world: world.change(world.scope, {48: world.string(b"play", 0x1234)}),
        lambda world: world.data.clear(),
    ],
    ids=["another function", "another type", "another script", "another name", "gone"],
)
@pytest.mark.parametrize("frame", [TRAMPOLINE, UNKNOWN_JIT_FRAME])
def test_reused_memory_gives_an_unnamed_frame(change, frame):
    world = World()
    change(world)
    assert world.frame(frame) == UNKNOWN_JIT_FRAME
    assert world.findings.problems == {"moved_object": 1}


def with_code(world, kind):
    """Puts a piece of code in the heap. Returns an address in it, and its Code."""
    build = read_build(node_26())[0]
    code = world.new(build.code_type, {})
    stream_map = world.add({0: world.meta_map, 8: build.stream_type << 32})
    world.data += bytes(-(len(world.data) + build.stream_header) % 32)
    start = world.add({0: stream_map, 8: code}) - 1 + build.stream_header
    world.data += b"\x90" * 4096
    for offset, value in ((build.code_size, 256), (build.code_flags, kind)):
        struct.pack_into("<I", world.data, code - 1 - BASE + offset, value)
    world.change(code, {build.code_start: start})
    return start + 200, code


@pytest.mark.parametrize("is_export", [False, True])
def test_a_wrapper_at_the_address_of_a_functions_freed_code_does_not_hide_it(is_export):
    world, build = World(), read_build(node_26())[0]
    world.note = NOTE.pack(FP, 0, *NOTE.unpack(world.note)[2:])
    if is_export:
        world.change(world.shared, {8: world.new(min(build.wasm_export_types), {})})
    address, _ = with_code(world, build.release.regexp_kind + 4)

    frame = world.frame(UNKNOWN_JIT_FRAME, address=address)
    assert frame.function == ("[jit stub]" if is_export else "work")


@pytest.mark.parametrize("is_as_sampled", [False, True])
def test_baseline_code_is_believed_only_if_bpf_saw_the_same_bytes(is_as_sampled):
    world, build = World(), read_build(node_26())[0]
    *_, shared, function = NOTE.unpack(world.note)
    seen = int.from_bytes(b"\x90" * 8, "little")
    world.note = NOTE.pack(FP, 0, mix(function, seen, seen * is_as_sampled, 0), shared, function)
    address, code = with_code(world, build.baseline_kind)
    world.change(world.shared, {8: code})

    frame = world.frame(UNKNOWN_JIT_FRAME, address=address)
    assert (frame.function, frame.tier) == ("work", "baseline" if is_as_sampled else "")
    assert [each.named for each in world.inlined] == ([] if is_as_sampled else [False])


def test_another_threads_function_is_not_taken():
    assert World().frame(thread=THREAD + 1) == UNKNOWN_JIT_FRAME


def test_a_string_that_holds_itself_ends():
    world = World()
    loop = world.new(CONS, {8: 5 << 32})
    world.change(loop, {16: loop, 24: loop})
    world.change(world.script, {16: loop})
    assert world.frame() == UNKNOWN_JIT_FRAME


def test_reading_stops_at_a_limit_and_goes_on_later():
    world = World()
    for other in range(1, 22_001):  # three reads each
        world.frame(thread=THREAD + other)
    assert world.frame() == UNKNOWN_JIT_FRAME
    world.reader.refresh(10**9)
    assert world.frame().function == "work"


@pytest.mark.parametrize("frame", [TRAMPOLINE, UNKNOWN_JIT_FRAME])
def test_a_failed_search_is_not_repeated_until_the_next_drain(frame):
    world = World()
    world.change(world.script, {64: smi(10)})
    assert world.frame(frame) == UNKNOWN_JIT_FRAME
    world.change(world.script, {64: smi(9)})
    reads = world.reads
    assert world.frame(frame) == UNKNOWN_JIT_FRAME
    assert (world.reads, world.findings.problems) == (reads, {"moved_object": 2})
    world.reader.refresh(1)
    assert world.frame(frame).function == "work"
    assert world.reads > reads


def test_the_search_for_a_header_ends_at_released_memory():
    world = World()
    assert world.frame().function == "work"
    world.data += bytes(200 * 4096)
    reads = world.reads
    assert world.frame(UNKNOWN_JIT_FRAME, address=BASE + 199 * 4096 + 500).function == "work"
    assert world.reads - reads <= 3
    assert world.inlined == [UNKNOWN_JIT_FRAME._replace(inlined=True)]


@given(st.data(), st.sampled_from([TRAMPOLINE, UNKNOWN_JIT_FRAME]))
def test_a_corrupt_heap_raises_nothing(data, frame):
    world = World()
    pointers = st.integers(0, len(world.data) // 96).map(lambda index: BASE + 1 + 96 * index)
    places = st.integers(0, len(world.data) // 8 - 1).map(lambda index: 8 * index)
    changes = st.dictionaries(places, pointers | st.integers(0, 2**64 - 1), max_size=12)
    world.change(BASE + 1, data.draw(changes))
    assert world.frame(frame).module.name == "[jit]"


@pytest.mark.parametrize(
    ("version", "constants", "reason"),
    [
        ((12, 9), {}, "12.9 is not that of node"),
        ((14, 6), {"TaggedSize": 4}, "compressed pointers"),
        ((14, 6), {}, "v8dbg_TaggedSize"),
    ],
)
def test_unknown_builds_are_refused(version, constants, reason):
    with pytest.raises(UnsupportedRuntimeError, match=reason):
        Build(version, constants)
