"""Gives the kernel the mappings and rules that one program's walks turned out to need."""

import time
from itertools import compress, filterfalse
from operator import not_
from weakref import WeakKeyDictionary, WeakValueDictionary

from tidprof.address_space.binaries import Binary
from tidprof.address_space.program import Program
from tidprof.address_space.regions import Region
from tidprof.kernel.abi import WORDS_PER_FRAME, Outcome, RuleKind
from tidprof.kernel.records import ProcessKey, RawSample
from tidprof.kernel.sampler import Sampler
from tidprof.kernel.unwind_tables import CHUNK_SIZE
from tidprof.process.files import OpenFile
from tidprof.process.mappings import Mapping, MappingTable
from tidprof.support.bounded_cache import BoundedCache
from tidprof.support.work_budget import WorkBudget
from tidprof.unwind.kernel_rules import chunk_rows
from tidprof.unwind.steps import trusts_frame_pointer
from tidprof.unwind.walk import KEY_WORD, Walk, addresses_of

# Neighbouring code tends to run too, and a miss costs far more than a few more rules.
_PIECE_SIZE = 4 * CHUNK_SIZE
_MAX_SEEN_ADDRESSES = 32768
# What each token stood for, for as long as the history keeps it. A forked child uses its parent's.
_tables: WeakValueDictionary[int, MappingTable] = WeakValueDictionary()
# When each chunk of a binary was given to the kernel.
_uploaded_chunks: WeakKeyDictionary[Binary, dict[int, int]] = WeakKeyDictionary()
# When most code is new, neighbours can wait: a JIT's code may be gone by the time they are done.
_budget = WorkBudget(rate=0.1, burst=100_000_000)


class RuleUploader:
    """Keeps the kernel's maps for one program true, and adds the rules that its walks lacked."""

    def __init__(self, key: ProcessKey, program: Program, sampler: Sampler) -> None:
        self._key = key
        self._program = program
        self._sampler = sampler
        self._token = 0
        self._premises: tuple[MappingTable, bool] | None = None
        self._uploaded: set[Mapping] = set()
        self._seen = BoundedCache[int, bool](_MAX_SEEN_ADDRESSES)
        self._perf_map: OpenFile | None = None
        self._perf_map_since = 0
        self._layouts: list[tuple[str, bytes]] = []
        self._layouts_since = 0
        # New code in the program may wake the agent only so often. `keep_current` tells BPF.
        self.wakeup_interval_ns = self._told_interval_ns = 0
        self._has_uploaded, self._may_be_go = False, True

    def table_used_by(self, sample: RawSample) -> MappingTable | None:
        if sample.token == self._token and self._premises is not None:
            return self._premises[0]
        return _tables.get(sample.token)

    def perf_map_size(self, sample: RawSample) -> int | None:
        is_known = sample.perf_map_size >= 0 and sample.time > self._perf_map_since
        return sample.perf_map_size if is_known else None

    def keep_current(self) -> None:
        """Withdraw what the kernel knows as soon as it stops being true."""
        program, tables = self._program, self._sampler.tables
        if not program.has_ended and (layouts := program.layouts) != self._layouts:
            if len(layouts) != len(self._layouts):
                self._layouts_since = time.monotonic_ns()
            self._layouts = layouts
            tables.set_runtimes(self._key, layouts, self._layouts_since)
        premises = program.image.tables[-1], program.keeps_frame_pointer
        perf_map = None if program.code_map is None else program.code_map.perf_map_file
        # Looking for a goroutine's stack follows a register, which may point into a mapped file.
        may_be_go = program.has_go or not (self._has_uploaded or program.may_hang)
        told = self._premises, self._perf_map, self._may_be_go, self._told_interval_ns
        if program.has_ended or (premises, perf_map, may_be_go, self.wakeup_interval_ns) == told:
            return
        self._may_be_go, self._told_interval_ns = may_be_go, self.wakeup_interval_ns
        old_token = self._token
        if premises != self._premises:
            self._premises, self._token = premises, tables.new_token()
            _tables[self._token] = premises[0]
            self._uploaded.clear()
            self._seen.clear()
        inode = self._sampler.inode_address(perf_map.fd) if perf_map else 0
        tables.set_process(self._key, self._token, inode, may_be_go, self.wakeup_interval_ns)
        if perf_map is not self._perf_map:
            self._perf_map, self._perf_map_since = perf_map, time.monotonic_ns()
        if old_token not in (0, self._token):
            tables.drop_token(old_token)

    def retake_waits(self) -> None:
        """Have the next sweep take the stack of each wait that is going on once more."""
        self._layouts = []
        self.keep_current()

    def upload_for(self, sample: RawSample, walk: Walk) -> None:
        """Take the whole walk of a sample that the kernel could not finish."""
        if _tables.get(self._token) is not self._program.table or self._program.has_ended:
            return
        self._has_uploaded |= not walk.cut
        if sample.outcome == Outcome.NO_CHUNK:
            # If that chunk was uploaded before the sample, the kernel has since evicted it.
            for address in (sample.next_frame[0] - 1, sample.next_frame[0]):
                self._upload_address(address, unless_uploaded_after=sample.time)
        # The kernel had all that it needed for the frames that it walked, and gave those a key.
        words = memoryview(walk.frames).cast("Q")
        is_the_agents = map(not_, words[KEY_WORD::WORDS_PER_FRAME])
        for address in filterfalse(
            self._seen.get, compress(addresses_of(walk.frames), is_the_agents)
        ):
            self._upload_address(address, unless_uploaded_after=0)
            self._seen.put(address, True)

    def close(self) -> None:
        if self._token:
            self._sampler.tables.drop_process(self._key)
            self._sampler.tables.drop_token(self._token)
            self._token = 0

    def _upload_address(self, address: int, unless_uploaded_after: int) -> None:
        region = self._program.region_at(address)
        if region is None:
            return
        if region.mapping not in self._uploaded:
            self._upload_mapping(region)
        if region.binary is None:
            return
        needed = (address - region.bias) // CHUNK_SIZE * CHUNK_SIZE
        uploaded = _uploaded_chunks.setdefault(region.binary, {})
        if (uploaded_at := uploaded.get(needed, 0)) > unless_uploaded_after:
            return
        began = time.monotonic_ns()
        # By the time that a program is calm, the neighbours that are still missing rarely run.
        takes_neighbours = _budget.earn_until(began) and not self.wakeup_interval_ns
        size = _PIECE_SIZE if takes_neighbours else CHUNK_SIZE
        around = range(needed // size * size, (needed // size + 1) * size, CHUNK_SIZE)
        starts = [start for start in around if uploaded.get(start, 0) <= uploaded_at]
        for start in starts:
            rows = chunk_rows(region.binary.module, start)
            self._sampler.tables.add_chunk(region.binary.number, start, rows)
        ended = time.monotonic_ns()
        uploaded.update(dict.fromkeys(starts, ended))
        _budget.spend(ended - began)

    def _upload_mapping(self, region: Region) -> None:
        mapping = region.mapping
        self._uploaded.add(mapping)
        span, binary = range(mapping.start, mapping.end), region.binary
        # Where one library has replaced another, a third may follow at any moment.
        if (mapping.start, mapping.end) in self._program.image.reused and not region.copied_from:
            binary = None
        fallback = RuleKind.NONE
        if trusts_frame_pointer(self._program, region) and binary is region.binary:
            runtime, fallback = self._program.runtime, RuleKind.FRAME_POINTER
            if region.is_generated and (runtime.has_own_stacks or runtime.copies_frames):
                fallback = RuleKind.OWN_STACK if runtime.has_own_stacks else RuleKind.FRAME_OR_COPY
        number, bias = (binary.number, region.bias) if binary else (0, 0)
        self._sampler.tables.add_mapping(self._token, span, number, bias, fallback)
