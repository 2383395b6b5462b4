"""One program in one process: what each of its addresses holds."""

import os
import re
import time
import weakref
from itertools import takewhile
from operator import itemgetter

from tidprof.address_space.binaries import Binaries, host_root
from tidprof.address_space.regions import Region, RegionFinder, is_second_copy, may_be_huge_pages
from tidprof.elf.go_table import is_go
from tidprof.elf.module import ElfModule
from tidprof.jit.code import Code
from tidprof.jit.code_map import CodeMap
from tidprof.kernel.abi import MAX_RUNTIMES
from tidprof.process import procfs
from tidprof.process.files import RefusedFileError, Root
from tidprof.process.guarded import read_memory_file
from tidprof.process.history import History, Image
from tidprof.process.mapped_files import open_dump
from tidprof.process.mappings import Mapping, MappingTable
from tidprof.process.memory import GuardedMemory, ProcessMemory
from tidprof.process.mounts import remote_mounts
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable
from tidprof.runtimes.pair import ReaderPair
from tidprof.runtimes.reader import Host, Reader, Surroundings, UnsupportedRuntimeError
from tidprof.runtimes.registry import FILE_NAMES, UNKNOWN
from tidprof.runtimes.runtime import CodeName, Invocation, Runtime, Situation

_PLAIN_SOURCES = frozenset({"perf_map"})
_JITDUMP_NAME = re.compile(rb".*/jit-\d+\.dump")
_RUNTIME_NAME = re.compile(f"(lib)?({'|'.join(FILE_NAMES)})".encode())
# In bytes of code. CPython has twice as much.
_SMALLEST_RUNTIME = 1 << 20


class Program:
    """What a process runs from one exec to the next: its files, its runtime and its JIT's code.

    Lookups answer for the moment last given to `move_to`.
    """

    def __init__(
        self,
        image: Image,
        history: History,
        binaries: Binaries,
        findings: Findings,
        reads_runtimes: bool,
    ) -> None:
        self.pid = image.pid
        self.image = image
        self.table: MappingTable = image.tables[0]
        self.runtimes: list[Runtime] = []
        self._modules: dict[Runtime, ElfModule] = {}
        self._movable_code: list[tuple[Region, range]] = []
        self.unread_interpreters: list[Runtime] = []
        # Whose rules generated code goes by. With several JITs in a process, nobody's are safe.
        self.runtime: Runtime = UNKNOWN
        self.readers: dict[Runtime, Reader] = {}
        # The only one of those, or one that stands for both.
        self.reader: Reader | None = None
        self.invocation = Invocation([], [])
        self.keeps_frame_pointer = False
        self.has_go = self._has_unknown_jit = False
        self.code_map: CodeMap | None = None
        self.has_ended = False
        self._history = history
        self._findings = findings
        self._reads_runtimes = reads_runtimes
        self.moment = 0
        self._regions: dict[Mapping, Region] = {}
        self._surveyed: set[Mapping] = set()
        self._surveyed_changes = -1
        self._status = procfs.read_status(image.pid)
        self._stat = procfs.read_stat(image.pid)
        self._root = root = self._open_root()
        # Whether it has mounts that may hang.
        self.may_hang = root is not None and bool(root.remote_mounts)
        self.memory = ProcessMemory(image.pid)
        if root is not None and self.may_hang:
            self.memory = GuardedMemory(image.pid, root.remote_devices)
        self.finder = RegionFinder(image, history, root, self.memory, binaries, findings)
        # Those of the process that this one was forked from.
        self.parents_readers: dict[Runtime, Reader] = {}
        self._devices: set[int] = set()

    @property
    def has_code_records(self) -> bool:
        """Whether the JIT describes each piece of code in more than a line of a perf map."""
        return self.code_map is not None and not self.code_map.sources <= _PLAIN_SOURCES

    @property
    def layouts(self) -> list[tuple[str, bytes]]:
        """For BPF: each reader's header and layout, in order, as far as those are known."""
        layouts = ((runtime.bpf_header, each.layout) for runtime, each in self.readers.items())
        return list(takewhile(itemgetter(1), layouts))

    @property
    def has_own_pid_namespace(self) -> bool:
        return self._status is not None and self._status.is_in_inner_namespace

    def split_name(self, raw: bytes) -> CodeName:
        """By the spelling of whichever of its runtimes knows this one."""
        plain = CodeName(raw)
        names = (runtime.split_name(raw) for runtime in self.runtimes)
        return next((name for name in names if name != plain), plain)

    def advice(self) -> list[str]:
        texts = (
            runtime.advice(self._situation(runtime))
            for runtime in self.runtimes or [UNKNOWN]
            if runtime not in self.readers or self.readers[runtime].has_given_up
        )
        return list(filter(None, texts))

    def move_to(self, moment: int) -> list[tuple[int, int]]:
        """Returns the ranges of addresses that may have changed their meaning."""
        self.moment = moment
        table = self.image.table_at(moment)
        if table is self.table:
            return []
        changed = set(table.mappings).symmetric_difference(self.table.mappings)
        self.table = table
        self._regions = {m: self._regions[m] for m in table.mappings if m in self._regions}
        return [(mapping.start, mapping.end) for mapping in changed]

    def region_at(self, address: int) -> Region | None:
        mapping = self.table.find(address)
        if mapping is None and not self.has_ended and self._history.reseed(self.image):
            mapping = self.table.find(address)
        # Anonymous code may be writable, not executable, at times. A file may not have been there.
        if mapping is None or (mapping.since > self.moment and not mapping.is_anonymous):
            return None
        return self._region_of(mapping, self.moment)

    def code_at(self, address: int, code_bytes: bytes = b"") -> Code | None:
        return None if self.code_map is None else self.code_map.find(address, code_bytes)

    def survey(self, thoroughly: bool = False) -> None:
        """Look in new mappings for a runtime and its JIT's sources, if there is a sign of one."""
        if self._surveyed_changes == self.image.changes:
            return
        self._surveyed_changes = self.image.changes
        mappings = self.image.tables[-1].mappings
        if self.code_map is None:
            if not thoroughly and not any(map(self._suggests_runtime, mappings)):
                return
            self.code_map = self._start_code_map()
        files = {each for each in mappings if not each.is_anonymous or may_be_huge_pages(each)}
        for mapping in sorted(files - self._surveyed):
            if _is_jitdump(mapping):
                self._follow_jitdump(self.code_map, mapping)
            elif not is_second_copy(mapping, files):
                self._inspect(self.code_map, self._region_of(mapping))
        self._surveyed = files

    def refresh(self, now: int) -> None:
        """Read what the runtime has published since last time."""
        if self.reader is not None:
            self.reader.refresh(now)
        if self.code_map is not None:
            self.code_map.refresh(now)

    def end(self) -> None:
        """The process has exited or called exec."""
        if not self.has_ended:
            self.has_ended = True
            self.memory.close()
            self.survey()
            if self.code_map is not None:
                self.code_map.finish()

    def _situation(self, runtime: Runtime) -> Situation:
        sources = set() if self.code_map is None else self.code_map.sources
        return Situation(sources, self.invocation, self._modules.get(runtime))

    def _open_root(self) -> Root | None:
        """If it has gone already, others' roots may be tried: mapped files are checked by inode."""
        for pid in map(procfs.living_thread, (self.pid, *self.image.ancestors)):
            try:
                return Root(f"/proc/{pid}/root", remote_mounts(pid))
            except PermissionError:
                self._findings.note(
                    "Another user's process cannot be read, so its frames have no names. "
                    "Run tidprof with sudo, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH."
                )
                return None
            except OSError:
                continue
        return host_root()

    def _region_of(self, mapping: Mapping, seen_at: int = 0) -> Region:
        region = self._regions.get(mapping)
        if region is None:
            self._notice_mount(mapping.device)
            region = self._moved_code(mapping) or self.finder.find(mapping, seen_at)
            self._regions[mapping] = region
            self.has_go |= region.binary is not None and is_go(region.binary.module.elf)
            if self.code_map is None and region.binary and region.binary.runtime:
                self._surveyed_changes = -1
        return region

    def _moved_code(self, mapping: Mapping) -> Region | None:
        movable = self._movable_code if mapping.is_anonymous else []
        return next(
            filter(None, (self.finder.moved_code(mapping, *each) for each in movable)), None
        )

    def _notice_mount(self, device: int) -> None:
        """It may have been mounted since the process was first seen. Local disks have a major."""
        if device and not os.major(device) and device not in self._devices and self._root:
            self._devices.add(device)
            self._root.remote_mounts = remote_mounts(self.pid) or self._root.remote_mounts

    def _suggests_runtime(self, mapping: Mapping) -> bool:
        """Opening every library of every process would cost more than most are worth."""
        if mapping.is_memory or _is_jitdump(mapping):
            return True
        region = self._regions.get(mapping)
        # The executable comes first, and may have a runtime linked into it, as uWSGI's can.
        is_first = mapping is self.image.tables[-1].mappings[0]
        may_embed = is_first and mapping.end - mapping.start >= _SMALLEST_RUNTIME
        if region is None and (may_embed or _RUNTIME_NAME.match(os.path.basename(mapping.path))):
            region = self._region_of(mapping)
        return bool(region and region.binary and region.binary.runtime)

    def _start_code_map(self) -> CodeMap:
        status, started = self._status, self.image.since - time.monotonic_ns()
        if not self.image.since and self._stat is not None:
            since_boot = self._stat.start_ticks * 10**9 // procfs.TICKS_PER_SECOND
            started = since_boot - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        texts = (read_memory_file(self.pid, name) for name in ("cmdline", "environ"))
        self.invocation = Invocation(*(text.split(b"\0")[:-1] for text in texts))
        return CodeMap(
            self.pid,
            status.own_pid if status else self.pid,
            self._owners(),
            self._root,
            self.memory,
            time.time_ns() + started,
            self._findings,
        )

    def _owners(self) -> frozenset[int]:
        # A daemon may have changed its user since it was first seen.
        statuses = (self._status, None if self.has_ended else procfs.read_status(self.pid))
        return frozenset({os.getuid()}).union(*(status.user_ids for status in statuses if status))

    def _follow_jitdump(self, code_map: CodeMap, mapping: Mapping) -> None:
        self._notice_mount(mapping.device)
        try:
            file = open_dump(self.pid, self._root, mapping, self._owners())
        except OSError as error:
            reason = error if isinstance(error, RefusedFileError) else error.strerror
            note = f"The jitdump {printable(mapping.path)} was not read: {reason}."
            self._findings.problem("refused_file", note)
        else:
            code_map.add_jitdump(mapping.path, file)

    def _inspect(self, code_map: CodeMap, region: Region) -> None:
        if region.binary is None:
            return
        module, runtime = region.binary.module, region.binary.runtime
        descriptor = module.address_of(b"__jit_debug_descriptor")
        if descriptor is not None and (runtime or UNKNOWN).registers_elf:
            code_map.add_gdb_descriptor(region.bias + descriptor)
        if (streams := module.address_of(b"_IO_list_all")) is not None:
            code_map.set_stdio_list(region.bias + streams)
        if runtime is not None and runtime not in self.runtimes:
            self.runtimes.append(runtime)
            self._modules[runtime] = module
            if code := runtime.movable_code(module):
                self._movable_code.append((region, code))
            if self._reads_runtimes:
                around = _Surroundings(self)
                host = Host(self.pid, module, region.bias, self.memory, self._findings, around)
                self._attach(runtime, host)
                if runtime.interpreter_loops and runtime not in self.readers:
                    self.unread_interpreters.append(runtime)
        self._has_unknown_jit |= descriptor is not None and runtime is None
        self._choose_runtime()

    def _choose_runtime(self) -> None:
        jits = self.runtimes
        if len(jits) > 1:
            jits = [each for each in jits if each.may_generate_code(self.invocation)]
            jits += [UNKNOWN] if self._has_unknown_jit else []
        self.runtime = jits[0] if len(jits) == 1 else UNKNOWN
        self.keeps_frame_pointer = self.runtime.keeps_frame_pointer(self._situation(self.runtime))

    def _attach(self, runtime: Runtime, host: Host) -> None:
        if len(self.readers) == MAX_RUNTIMES or (self.readers and runtime.must_be_read_first):
            return
        try:
            # A brief child is gone by now, but most of what it ran is still in its parent.
            reader = (self.has_ended and self.parents_readers.get(runtime)) or runtime.attach(host)
        except UnsupportedRuntimeError as error:
            if not self.has_ended:
                note = f"{runtime.name} {error}, so only its native frames and maps are used."
                self._findings.problem("unsupported_runtime", note)
            return
        if reader is not None:
            self.readers[runtime] = reader
            self.reader = reader if self.reader is None else ReaderPair(self.reader, reader)


class _Surroundings(Surroundings):
    """Answers a reader from its program, which it must not keep alive."""

    def __init__(self, program: Program) -> None:
        self._program, self._image = weakref.ref(program), program.image

    def mappings(self) -> MappingTable:
        return self._image.tables[-1]

    def function_around(self, address: int) -> range:
        program = self._program()
        region = program.region_at(address) if program and program.table.find(address) else None
        if region is None or region.binary is None:
            return range(0)
        found = region.binary.module.frames.function_at(address - region.bias)
        return range(found.start + region.bias, found.end + region.bias) if found else range(0)


def _is_jitdump(mapping: Mapping) -> bool:
    return _JITDUMP_NAME.fullmatch(mapping.path) is not None
