"""Takes one program's samples, in order, from raw to named."""

from collections import deque

from tidprof.kernel.abi import Outcome
from tidprof.kernel.records import ProcessKey, RawSample
from tidprof.kernel.sampler import Sampler
from tidprof.naming.namer import Namer
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.batch import Sample
from tidprof.process import procfs
from tidprof.program.program import Program
from tidprof.unwind.teacher import Teacher
from tidprof.unwind.walk import Walk
from tidprof.unwind.walker import Walker

# How long a sample waits for a JIT's late records before it settles for "[unknown jit]".
_PATIENCE_NS = 2_000_000_000
_SUSPECT_EXIT_AFTER_NS = 100_000_000
# Bounds on the wait while a huge backlog is read: about 64 MB of stack copies, or of samples.
_MAX_WAITING_PAGES = 16384
_MAX_WAITING_SAMPLES = 50_000
_FIRST_MISS = Outcome.NO_MAPPING.value


class Follower:
    def __init__(
        self, key: ProcessKey, program: Program, sampler: Sampler, symbols: Symbols
    ) -> None:
        self.program = program
        self.name = ""
        self.last_seen = 0
        self._walker = Walker(program)
        self._teacher = Teacher(key, program, sampler)
        self._namer = Namer(program, symbols)
        self._arrived: list[RawSample] = []
        self._waiting: deque[tuple[RawSample, Walk | None]] = deque()
        self._waiting_pages = 0
        self._had_backlog_at = 0
        self._premises = len(program.runtimes), program.code_map

    @property
    def oldest_waiting(self) -> int | None:
        return self._waiting[0][0].time if self._waiting else None

    @property
    def is_in_a_hurry(self) -> bool:
        """Whether there is input left to read, or a walk that the kernel would learn from."""
        code_map = self.program.code_map
        return bool(self._waiting_pages) or (code_map is not None and code_map.has_backlog)

    def add(self, sample: RawSample) -> None:
        self._arrived.append(sample)

    def run(self, drained_at: int, now: int, finished: list[Sample]) -> None:
        """Every sample from before `drained_at` has been added."""
        program = self.program
        self.look_around(now)
        for sample in self._arrived:
            # These walks do not depend on the JIT's records, so only their names need wait.
            if program.keeps_frame_pointer:
                walk = self._walk(sample)
                self._waiting.append((sample._replace(pages={}) if sample.pages else sample, walk))
            else:
                self._waiting.append((sample, None))
                self._waiting_pages += len(sample.pages)
        if self._arrived:
            self.last_seen, self.name = now, self._arrived[-1].identity.thread.process
            self._arrived.clear()
        while self._waiting and self._may_finish(self._waiting[0][0].time, now):
            finished.append(self._finish(*self._waiting.popleft()))
        if not self._waiting:
            self._advance(drained_at, None)

    def advice(self) -> str:
        advice = self.program.advice() if self._namer.met_generated_code else []
        return f"{self.name}: {' '.join(advice)}" if advice else ""

    def close(self) -> None:
        self._teacher.close()

    def look_around(self, now: int) -> None:
        program = self.program
        oldest = self.oldest_waiting
        if not program.image.is_current or (
            oldest is not None and now - oldest > _SUSPECT_EXIT_AFTER_NS and self._has_exited()
        ):
            program.end()
        program.survey()
        if self._premises != (len(program.runtimes), program.code_map):
            self._premises = len(program.runtimes), program.code_map
            self._clear_caches()
        program.refresh(now)
        if program.code_map is not None and program.code_map.has_backlog:
            self._had_backlog_at = now
        self._teacher.keep_current()

    def _has_exited(self) -> bool:
        stat = procfs.read_stat(self.program.pid)
        return stat is None or stat.has_ended

    def _may_finish(self, moment: int, now: int) -> bool:
        code_map = self.program.code_map
        return (
            code_map is None
            or code_map.is_settled(moment)
            or now - max(moment, self._had_backlog_at) > _PATIENCE_NS
            or self._waiting_pages > _MAX_WAITING_PAGES
            or len(self._waiting) > _MAX_WAITING_SAMPLES
        )

    def _finish(self, sample: RawSample, walk: Walk | None) -> Sample:
        self._move_to(sample.time)
        self._advance(sample.time, self._teacher.perf_map_size(sample))
        if walk is None:
            self._waiting_pages -= len(sample.pages)
            walk = self._walk(sample)
        _, thread, targets = sample.identity
        return Sample(sample.time, sample.weight, targets, thread, self._namer.name(sample, walk))

    def _walk(self, sample: RawSample) -> Walk:
        self._move_to(sample.time)
        walk = self._walker.finish(sample, self._teacher.table_used_by(sample))
        if sample.outcome >= _FIRST_MISS:
            self._teacher.teach(sample, walk)
        return walk

    def _move_to(self, moment: int) -> None:
        if self.program.move_to(moment):
            self._clear_caches()

    def _advance(self, moment: int, perf_map_size: int | None) -> None:
        if self.program.code_map is not None:
            changed = self.program.code_map.advance(moment, perf_map_size)
            self._namer.forget(changed)
            if changed:
                self._walker.forget(changed)

    def _clear_caches(self) -> None:
        self._namer.clear()
        self._walker = Walker(self.program)
