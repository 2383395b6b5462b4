"""The blobs of the code cache: compiled methods, which the JVM calls nmethods, and stubs."""

import time
from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from tidprof.runtimes.hotspot.layout import LOW_HALF, Layout
from tidprof.runtimes.hotspot.methods import Method, Methods
from tidprof.runtimes.hotspot.structs import VmStructs, number, read_number, read_text
from tidprof.support.bounded_cache import BoundedCache

# share/code/nmethod.cpp
_NMETHOD_NAMES = (b"nmethod", b"native nmethod")
# By CompLevel, in share/compiler/compilerDefinitions.hpp.
_TIERS = {0: "native", 1: "c1", 2: "c1", 3: "c1", 4: "c2"}
# share/memory/heap.cpp
_FREE_SEGMENT = 0xFF
# Reused space takes more hops to cross than fresh space, which takes one for 32 kB.
_MAX_HOPS = 256
# Several times what the largest compiled method has.
_MAX_TABLE = 1 << 20
_MAX_HEADER = 1024
# In each generation. javac's hot code has about as much.
_MAX_HELD_BYTES = 10 << 20
_BYTES_PER_BLOB = 1024
_MAX_ADDRESSES = 16384
# The fields that bound a method's tables, and their sizes. Up to JDK 21 those are in its blob.
_INSIDE_FIELDS = (
    ("nmethod::_metadata_offset", 4),
    ("CompiledMethod::_scopes_data_begin", 8),
    ("nmethod::_dependencies_offset", 4),
)
_JDK_8_FIELDS = (_INSIDE_FIELDS[0], ("nmethod::_scopes_data_offset", 4), _INSIDE_FIELDS[2])
_OUTSIDE_FIELDS = (
    ("nmethod::_immutable_data", 8),
    ("nmethod::_scopes_data_offset", 4),
    ("nmethod::_immutable_data_size", 4),
    ("CodeBlob::_mutable_data", 8),
    ("CodeBlob::_relocation_size", 4),
    ("CodeBlob::_mutable_data_size", 4),
)


@dataclass(slots=True, eq=False)
class Blob:
    """One piece of the JVM's generated code, with a copy of its tables."""

    span: range
    # As bpf/runtimes/hotspot.h notes it: a compile id, or the start of a stub's name.
    identity: int
    name: bytes
    frame_size: int
    known_since: int
    # The rest is for compiled methods only.
    method: Method | None = None
    # Where that was, as its table of metadata has it.
    method_address: int = 0
    tier: str = ""
    deopt_handlers: tuple[int, ...] = ()
    original_pc_offset: int = 0
    # Where the method's own code ends.
    stubs_position: int = 0
    # In order, the offsets from the blob that have a scope, and where each is in `scopes`.
    positions: "array[int]" = field(default_factory=lambda: array("q"))
    scope_offsets: "array[int]" = field(default_factory=lambda: array("i"))
    scopes: bytes = b""
    metadata: bytes = b""
    inlined: dict[int, Method | None] = field(default_factory=dict)

    def is_own_method(self, index: int) -> bool:
        return index > 0 and number(self.metadata, 8 * (index - 1)) == self.method_address

    def has_scope_at(self, position: int) -> bool:
        index = bisect_left(self.positions, position)
        return index < len(self.positions) and self.positions[index] == position


class Blobs:
    """Finds and reads the blobs of one JVM's code cache."""

    def __init__(self, vm: VmStructs, layout: Layout, methods: Methods) -> None:
        self._memory = vm.memory
        self._layout = layout
        self._methods = methods
        self._header_size = min(vm("nmethod"), _MAX_HEADER)
        self._method = vm("nmethod::_method", "CompiledMethod::_method")
        self._level = vm("nmethod::_comp_level")
        self._stubs = vm("nmethod::_stub_offset")
        self._pcs = vm("nmethod::_scopes_pcs_offset")
        self._pc_size = vm("PcDesc") // 4 or 1
        self._pc_fields = vm("PcDesc::_pc_offset") // 4, vm("PcDesc::_scope_decode_offset") // 4
        self._has_outside_tables = "nmethod::_immutable_data" in vm
        inside = _JDK_8_FIELDS if layout.relative_mask else _INSIDE_FIELDS
        names = _OUTSIDE_FIELDS if self._has_outside_tables else inside
        self._table_fields = [(vm(name), size) for name, size in names]
        self._known = BoundedCache[tuple[int, int], Blob](_MAX_HELD_BYTES)
        # For a pc, the key of the blob that it was last seen in.
        self._by_address = BoundedCache[int, tuple[int, int]](_MAX_ADDRESSES)
        self._code = BoundedCache[tuple[int, int], bytes](_MAX_HELD_BYTES // 4)
        self._checked: set[Blob] = set()
        # The JVM's constant text that the last compiled method was named by, at its address.
        self._method_names: dict[int, bytes] = {}

    def begin_batch(self) -> None:
        self._checked.clear()

    def find(self, address: int, identity: int) -> Blob | None:
        """The blob that had this identity, if it is known or still there."""
        blob = self._known.find((address, identity)) or self._read(address)
        return blob if blob is not None and blob.identity == identity else None

    def holding(self, pc: int) -> Blob | None:
        """The blob that is there now, or was when this batch had been taken."""
        key = self._by_address.find(pc)
        blob = self._known.find(key) if key else None
        if blob is None or not (blob in self._checked or self._is_there(blob)):
            blob = self._read(self._start_of(pc))
            if blob is None or pc not in blob.span:
                return None
            self._by_address.put(pc, (blob.span.start, blob.identity))
        self._checked.add(blob)
        return blob

    def inlined_method(self, blob: Blob, index: int) -> Method | None:
        if index not in blob.inlined:
            method = self._methods.at(number(blob.metadata, 8 * (index - 1))) if index > 0 else None
            # No class is unloaded before the code that has inlined it.
            blob.inlined[index] = method if self._is_there(blob) else None
        return blob.inlined[index]

    def code_of(self, blob: Blob) -> bytes:
        """Its bytes, from its header up to its stubs. Empty if it had gone when first asked for."""
        key = blob.span.start, blob.identity
        if (code := self._code.find(key)) is None:
            code = self._memory.read(blob.span.start, min(blob.stubs_position, _MAX_TABLE))
            code = self._code.put(key, code if self._is_there(blob) else b"", len(code) + 1)
        return code

    def read_code(self, blob: Blob, address: int, size: int) -> bytes:
        """From the copy where there is one, since a method may be freed at any time."""
        copy, start = self.code_of(blob), address - blob.span.start
        if 0 <= start < len(copy):
            return copy[start : start + size]
        code = self._memory.read(address, size)
        return code if self._is_there(blob) else b""

    def _start_of(self, pc: int) -> int:
        layout = self._layout
        heap = bisect_right(layout.heap_starts, pc) - 1
        start = layout.heap_starts[heap]
        segment = (pc - start) >> layout.segment_shift
        for _ in range(_MAX_HOPS):
            hop = read_number(self._memory, layout.segment_maps[heap] + segment, 1)
            if not hop:
                return int(start + (segment << layout.segment_shift) + layout.block_size)
            if hop == _FREE_SEGMENT:
                break
            segment -= hop
        return 0

    def _header(self, address: int) -> bytes:
        """Empty if the block is free."""
        before = min(self._layout.block_size, _MAX_HEADER)
        data = self._memory.read(address - before, before + self._header_size)
        return data[before:] if number(data, self._layout.block_used, 1) else b""

    def _is_there(self, blob: Blob) -> bool:
        header, layout = self._header(blob.span.start), self._layout
        if number(header, layout.blob_size, 4) != len(blob.span):
            return False
        if blob.name not in _NMETHOD_NAMES:
            return read_text(self._memory, number(header, layout.blob_name)) == blob.name
        has_method = bool(number(header, self._method))
        return has_method and number(header, layout.compile_id, 4) == blob.identity

    def _read(self, address: int) -> Blob | None:
        header, layout = self._header(address), self._layout
        name_address = number(header, layout.blob_name)
        start = self._method_names.get(name_address) or self._memory.read(name_address, 128)
        if not (name := start.partition(b"\0")[0]):
            return None
        if is_method := name in _NMETHOD_NAMES:
            self._method_names = {name_address: start}
        identity = number(header, layout.compile_id, 4) if is_method else number(start, 0)
        span = range(address, address + number(header, layout.blob_size, 4))
        blob = self._known.find((address, identity))
        if blob is not None and blob.span == span:
            return blob
        words = number(header, layout.blob_frame_size, 4)
        blob = Blob(span, identity, name, 0 if words >> 31 else 8 * words, time.monotonic_ns())
        if is_method:
            self._read_method(blob, header)
            if blob.method is None or not self._is_there(blob):
                return None
        tables = 8 * len(blob.positions) + len(blob.scopes) + len(blob.metadata)
        return self._known.put((address, identity), blob, _BYTES_PER_BLOB + tables)

    def _read_method(self, blob: Blob, header: bytes) -> None:
        layout, address = self._layout, blob.span.start

        def position(field: int) -> int:
            value = number(header, field, 4)
            return value if layout.relative_mask else (value - address) & LOW_HALF

        blob.method_address = number(header, self._method)
        blob.method = self._methods.at(blob.method_address)
        blob.tier = _TIERS.get(number(header, self._level, 1), "")
        blob.deopt_handlers = position(layout.deopt_handler), position(layout.deopt_mh_handler)
        blob.original_pc_offset = number(header, layout.original_pc_offset, 4)
        blob.stubs_position = number(header, self._stubs, 4)
        pcs, blob.scopes, blob.metadata = (
            self._memory.read(start, min(end - start, _MAX_TABLE))
            for start, end in self._tables(address, header)
        )
        numbers = array("i", pcs[: len(pcs) - len(pcs) % (4 * self._pc_size)])
        # The first and the last are sentinels.
        offsets, scopes = (numbers[start :: self._pc_size][1:-1] for start in self._pc_fields)
        blob.positions = array("q", map(position(layout.blob_code).__add__, offsets))
        blob.scope_offsets = scopes

    def _tables(self, address: int, header: bytes) -> list[tuple[int, int]]:
        """Where the PcDescs, the scopes and the metadata start and end."""
        pcs = number(header, self._pcs, 4)
        values = [number(header, *field) for field in self._table_fields]
        if self._has_outside_tables:
            fixed, scopes, fixed_size, changing, metadata, changing_size = values
            return [
                (fixed + pcs, fixed + scopes),
                (fixed + scopes, fixed + fixed_size),
                (changing + metadata, changing + changing_size),
            ]
        metadata, scopes, pcs_end = values
        scopes += address if self._layout.relative_mask else 0
        return [
            (address + pcs, address + pcs_end),
            (scopes, address + pcs),
            (address + metadata, scopes),
        ]
