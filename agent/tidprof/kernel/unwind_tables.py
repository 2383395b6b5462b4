"""The maps from which the in-kernel walker takes mappings and rules."""

import itertools
from array import array
from collections.abc import Iterator, Sequence
from ctypes import c_uint32
from typing import NamedTuple

from tidprof.kernel import abi
from tidprof.kernel.maps import Map
from tidprof.kernel.records import ProcessKey

CHUNK_SIZE = 1 << abi.CHUNK_SHIFT
# As a return offset. No return address is ever saved at the CFA itself.
IN_LINK_REGISTER = 0
_TOKEN_BITS = 32
# No offset reaches such a row, so its rule does not matter.
_UNUSED_ROW = array("H", [0xFFFF])
# Never used twice, even by two samplers in one process.
_tokens = itertools.count(1)


class KernelRule(NamedTuple):
    """An unwind rule that is simple enough for BPF; see `struct rule`."""

    kind: abi.RuleKind
    cfa_offset: int = 0
    fp_offset: int = 0
    return_offset: int = 0


FOR_AGENT = KernelRule(abi.RuleKind.FOR_AGENT)


class UnwindTables:
    """Writes mappings, unwind rules and runtimes' layouts into the kernel's maps.

    When a map is full, the walks that needed it take the copy path. Nothing is lost.
    """

    def __init__(self, descriptors: dict[str, int], runtimes: Sequence[str]) -> None:
        self._runtime_headers = runtimes
        self._spaces = Map(descriptors["address_spaces"], abi.ProcessKey, abi.AddressSpace)
        self._mappings = Map(descriptors["mappings"], abi.MappingKey, abi.Mapping)
        self._chunks = Map(descriptors["chunks"], abi.ChunkKey, abi.Chunk)
        self._rules = Map(descriptors["rules"], c_uint32, abi.Rule)
        self._runtimes = Map(descriptors["runtimes"], abi.ProcessKey, abi.Runtimes)
        self._rule_indexes = {FOR_AGENT: 0}
        self._mapping_keys: dict[int, list[abi.MappingKey]] = {}

    def new_token(self) -> int:
        """A name for a set of mappings, empty so far."""
        token = next(_tokens)
        self._mapping_keys[token] = []
        return token

    def drop_token(self, token: int) -> None:
        for key in self._mapping_keys.pop(token):
            self._mappings.delete(key)

    def set_process(
        self,
        process: ProcessKey,
        token: int,
        perf_map_inode: int,
        switches_stacks: bool,
        wakeup_interval_ns: int,
    ) -> None:
        space = abi.AddressSpace(perf_map_inode, token, switches_stacks, wakeup_interval_ns)
        self._spaces.put(abi.ProcessKey(*process), space)

    def drop_process(self, process: ProcessKey) -> None:
        self._spaces.delete(abi.ProcessKey(*process))
        self._runtimes.delete(abi.ProcessKey(*process))

    def set_runtimes(
        self, process: ProcessKey, layouts: Sequence[tuple[str, bytes]], known_since: int
    ) -> None:
        """Each is the name of a runtime's header, and its layout."""
        value = abi.Runtimes()
        for runtime, (header, layout) in zip(value.each, layouts, strict=False):
            runtime.kind, runtime.known_since = self._runtime_headers.index(header), known_since
            memoryview(runtime.layout).cast("B")[: len(layout)] = layout
        self._runtimes.put(abi.ProcessKey(*process), value)

    def add_mapping(
        self, token: int, span: range, module: int, bias: int, fallback: abi.RuleKind
    ) -> None:
        value = abi.Mapping(bias, module, fallback)
        for start, free_bits in _aligned_blocks(span):
            key = abi.MappingKey(_TOKEN_BITS + 64 - free_bits, token, tuple(start.to_bytes(8)))
            if self._mappings.put(key, value):
                self._mapping_keys[token].append(key)

    def add_chunk(self, module: int, start: int, rows: Sequence[tuple[int, KernelRule]]) -> None:
        """`rows` give each rule's offset in the chunk. They are in order, and the first is 0."""
        if len(rows) > abi.CHUNK_ROWS:
            rows = [*rows[: abi.CHUNK_ROWS - 1], (rows[abi.CHUNK_ROWS - 1][0], FOR_AGENT)]
        offsets, rules = zip(*rows, strict=True)
        unused, known = _UNUSED_ROW * (abi.CHUNK_ROWS - len(rows)), self._rule_indexes.get
        indexes = array("H", [known(rule) or self._index_of(rule) for rule in rules])
        chunk = abi.Chunk.from_buffer(array("H", offsets) + unused + indexes + unused)
        self._chunks.put(abi.ChunkKey(module, start >> abi.CHUNK_SHIFT), chunk)

    def _index_of(self, rule: KernelRule) -> int:
        index = self._rule_indexes.get(rule)
        if index is None:
            index = len(self._rule_indexes)
            if index == abi.MAX_RULES:
                return self._rule_indexes[FOR_AGENT]
            self._rules.put(c_uint32(index), abi.Rule(**rule._asdict()))
            self._rule_indexes[rule] = index
        return index


def _aligned_blocks(span: range) -> Iterator[tuple[int, int]]:
    """Cover a range with prefixes: each is a start, and the number of low bits left free."""
    start = span.start
    while start < span.stop:
        free_bits = (span.stop - start).bit_length() - 1
        if start:
            free_bits = min(free_bits, (start & -start).bit_length() - 1)
        yield start, free_bits
        start += 1 << free_bits
