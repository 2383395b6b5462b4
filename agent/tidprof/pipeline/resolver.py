"""Takes one program's samples, in order, from raw to named."""

from bisect import bisect
from collections import deque
from collections.abc import Callable

from tidprof.address_space.program import Program
from tidprof.kernel.abi import Outcome
from tidprof.kernel.records import ProcessKey, RawSample, new_tuple
from tidprof.kernel.sampler import Sampler
from tidprof.naming.namer import Namer
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.batch import PackedSample
from tidprof.pipeline.urgency import Urgency
from tidprof.process import procfs
from tidprof.profile.cuts import Cut, may_improve
from tidprof.profile.frame_pool import ID_SIZE, FrameId, MachineFrame, PackedStack
from tidprof.unwind.rule_uploader import RuleUploader
from tidprof.unwind.walk import Walk
from tidprof.unwind.walker import Walker

# How long a sample waits for a JIT's late records before it settles for "[unknown jit]".
_PATIENCE_NS = 2_000_000_000
_SUSPECT_EXIT_AFTER_NS = 100_000_000
# Bounds on the wait while a huge backlog is read: about 64 MB of stack copies, or of samples.
_MAX_WAITING_PAGES = 16384
_MAX_WAITING_SAMPLES = 50_000
# With fewer uncertain leaves than these, advice is not worth the user's attention.
_NOTICEABLE_SAMPLES, _NOTICEABLE_SHARE = 20, 0.05
# A wait's stack is taken once. If a collection spoils it before it is read, it is taken again.
_MAX_RETAKES = 3
_FIRST_MISS = Outcome.NO_MAPPING.value


class Resolver:
    """Walks and names one program's samples, in the order of their times.

    A sample waits here until the JIT's records of its moment have been read.
    """

    def __init__(
        self,
        key: ProcessKey,
        program: Program,
        sampler: Sampler,
        symbols: Symbols,
        uploads_rules: bool,
    ) -> None:
        self.key = key
        self.program = program
        self.has_exited = False
        self.name = ""
        self.last_seen = 0
        self._walker = Walker(program)
        self._uploader = RuleUploader(key, program, sampler)
        self._uploads_rules = uploads_rules
        self._namer = Namer(program, symbols, self._walker.has_frame)
        self._symbols = symbols
        self._urgency = Urgency()
        self._arrived: list[RawSample] = []
        self._waiting: deque[tuple[RawSample, Walk | None]] = deque()
        self._waiting_pages = 0
        self._had_backlog_at = self._looked_at = self._uncertain = 0
        self._is_32_bit = self._wants_retake = False
        self._retakes_left = _MAX_RETAKES
        self._premises: object = None

    @property
    def known_frames(self) -> int:
        return len(self._namer.table)

    @property
    def oldest_waiting(self) -> int | None:
        return self._waiting[0][0].time if self._waiting else None

    @property
    def is_in_a_hurry(self) -> bool:
        """Whether there is input left to read, or a walk that the kernel would learn from."""
        code_map = self.program.code_map
        return bool(self._waiting_pages) or (code_map is not None and code_map.has_backlog)

    def add(self, samples: list[RawSample]) -> None:
        """In the order of their times."""
        self._arrived += samples

    def run(
        self, drained_at: int, now: int, finished: list[PackedSample], pause: Callable[[], None]
    ) -> None:
        """Every sample from before `drained_at` has been added."""
        arrived, waiting = self._arrived, self._waiting
        if arrived:
            self.last_seen, self.name = now, arrived[-1].identity.thread.process
            self.program.finder.last_sampled_at = arrived[-1].time
        self.look_around(now)
        already, shortfalls = len(finished), self._namer.shortfalls
        while waiting and not self._must_wait(waiting[0][0].time, now):
            sample, walk = waiting[0]
            self._finish([sample], finished, pause, walk)
            self._waiting_pages -= len(waiting.popleft()[0].pages)
        due = 0 if waiting else bisect(arrived, False, key=lambda s: self._must_wait(s.time, now))
        self._finish(arrived[:due], finished, pause)
        for sample in arrived[due:]:
            self._put_off(sample)
            pause()
        arrived.clear()
        if self._wants_retake and self._retakes_left:
            self._retakes_left -= 1
            self.retake_waits()
        self._wants_retake = False
        if not waiting:
            self._advance(drained_at, None)
        if len(finished) > already:
            self._urgency.count(now, len(finished) - already, self._namer.shortfalls - shortfalls)
            self._uploader.wakeup_interval_ns = self._urgency.wakeup_interval_ns(now)
            self._uploader.keep_current()
            self._count_uncertain_leaves(finished[already:])

    def retake_waits(self) -> None:
        self._uploader.retake_waits()

    def forget_frames(self) -> None:
        self._namer.clear()
        self._walker.clear()

    def unfinished(self) -> list[RawSample]:
        """After a failure, this may include some that were finished in the same run."""
        return [*(sample for sample, _ in self._waiting), *self._arrived]

    def advice(self) -> list[str]:
        namer = self._namer
        met_runtime_code = namer.addresses.met_generated_code or namer.met_unread_interpreter
        advice = self.program.advice() if met_runtime_code else []
        reader = self.program.reader
        if reader and reader.advice_on_inlining and self._is_often_uncertain():
            advice.append(reader.advice_on_inlining)
        if self._is_32_bit:
            advice = ["It is a 32-bit process, so its stacks have only one user frame."]
        return [f"{self.name}: {' '.join(advice)}"] if advice else []

    def warm_up(self, now: int) -> None:
        if self.program.reader is not None:
            self._move_to(now)
            self._namer.addresses.warm_up()

    def close(self) -> None:
        self._uploader.close()

    def look_around(self, now: int) -> None:
        program = self.program
        oldest = self.oldest_waiting
        is_suspect = oldest is not None and now - oldest > _SUSPECT_EXIT_AFTER_NS
        if self.has_exited or not program.image.is_current or (is_suspect and self._is_gone()):
            program.end()
        program.survey()
        program.refresh(now)
        reader = program.reader
        premises = (
            *(len(program.runtimes), program.code_map, program.has_code_records),
            reader and (reader.version, len(program.layouts)),
        )
        if self._premises != premises:
            self._premises = premises
            self.forget_frames()
        if program.code_map is not None and program.code_map.has_backlog:
            self._had_backlog_at = now
        self._uploader.keep_current()

    def _count_uncertain_leaves(self, samples: list[PackedSample]) -> None:
        if (reader := self.program.reader) and reader.advice_on_inlining:
            leaves = [sample.stack[:ID_SIZE] for sample in samples if sample.weight]
            self._looked_at += len(leaves)
            self._uncertain += sum(map(self._namer.table.facts(_is_uncertain).__getitem__, leaves))

    def _is_often_uncertain(self) -> bool:
        return self._uncertain > max(_NOTICEABLE_SAMPLES, _NOTICEABLE_SHARE * self._looked_at)

    def _is_gone(self) -> bool:
        stat = procfs.read_stat(self.program.pid)
        return stat is None or stat.has_ended

    def _must_wait(self, moment: int, now: int) -> bool:
        code_map = self.program.code_map
        return not (
            code_map is None
            or code_map.is_settled(moment)
            or now - max(moment, self._had_backlog_at) > _PATIENCE_NS
            or self._waiting_pages > _MAX_WAITING_PAGES
            or len(self._waiting) > _MAX_WAITING_SAMPLES
        )

    def _put_off(self, sample: RawSample) -> None:
        walk = None
        # Such a walk does not depend on the JIT's records, so only its names need wait.
        if self.program.keeps_frame_pointer:
            self._move_to(sample.time)
            walk = self._walk(sample, self._namer.look_up(sample.user_frames))
            sample = sample._replace(pages={}) if sample.pages else sample
        self._waiting.append((sample, walk))
        self._waiting_pages += len(sample.pages)

    def _finish(
        self,
        samples: list[RawSample],
        finished: list[PackedSample],
        pause: Callable[[], None],
        earlier_walk: Walk | None = None,
    ) -> None:
        """This loop is the agent's cost on a steady workload. A walk is of its only sample."""
        program, namer, map_size = self.program, self._namer, self._uploader.perf_map_size
        image, has_jit = program.image, bool(program.code_map and program.code_map.sources)
        kernel_ids = self._symbols.kernel_ids
        for sample in samples:
            time, (_, thread, targets), weight = sample[:3]
            if program.table is not image.tables[-1] or time < program.table.since:
                self._move_to(time)
            if has_jit:
                self._advance(time, map_size(sample))
            stack = (namer.recent if weight else namer.recent_waits).find(sample)
            if stack is None:
                stack = self._name(sample, earlier_walk)
                pause()
            if sample.kernel_frames:
                stack = PackedStack(kernel_ids(sample.kernel_frames, time) + stack)
            finished.append(new_tuple(PackedSample, (time, weight, targets, thread, stack)))

    def _name(self, sample: RawSample, walk: Walk | None) -> PackedStack:
        namer, self.program.moment = self._namer, sample.time
        ids, shortfalls = namer.look_up(sample.user_frames), namer.shortfalls
        walk = walk or self._walk(sample, ids)
        if walk.return_offset is not None:
            ids[:1] = b"", b""  # the leaf, and the caller that was put back
        elif walk.frames is not sample.user_frames:
            ids = namer.look_up(walk.frames)
        stack = namer.name(sample, walk, ids)
        if not sample.weight and (namer.shortfalls > shortfalls or walk.cut == Cut.CODE_REPLACED):
            self._wants_retake |= may_improve(namer.table.pool.unpack(stack))
        return stack

    def _walk(self, sample: RawSample, ids: list[FrameId]) -> Walk:
        walk = self._walker.finish(sample, self._uploader.table_used_by(sample), ids)
        if sample.outcome:
            self._is_32_bit |= sample.outcome == Outcome.COMPAT
            if self._uploads_rules and sample.outcome >= _FIRST_MISS:
                self._uploader.upload_for(sample, walk)
        return walk

    def _move_to(self, moment: int) -> None:
        if changed := self.program.move_to(moment):
            self._namer.forget(changed)
            self._walker.clear()

    def _advance(self, moment: int, perf_map_size: int | None) -> None:
        if self.program.code_map is not None:
            changed = self.program.code_map.advance(moment, perf_map_size)
            if changed or self._namer.nameless:
                self._namer.forget(changed)
            if changed:
                self._walker.forget(changed)


def _is_uncertain(frames: MachineFrame) -> bool:
    return bool(frames) and frames[0].is_uncertain
