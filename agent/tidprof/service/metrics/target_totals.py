"""What has been counted for one target since the agent began watching it."""

import functools
from collections import Counter, defaultdict
from operator import itemgetter

from tidprof.pipeline.batch import PackedSample, Sample, Usage
from tidprof.profile.cuts import Cut
from tidprof.profile.frame_pool import ID_SIZE, FrameId, FramePool, Memo
from tidprof.profile.model import CodeKind, Frame, Module, Thread, Weight
from tidprof.profile.stolen_time import HostTime, stolen_share
from tidprof.profile.waits import GIL_WAIT, cause_of
from tidprof.service.config.settings import MetricSettings
from tidprof.service.metrics.function_labels import function_labels
from tidprof.service.metrics.series import OTHER, Counters, Ranking
from tidprof.service.names import Naming, names_of
from tidprof.support.weak_method import weakly

WHOLE = "whole"
_ALL_OTHERS = (OTHER, OTHER)
_NO_FRAMES = (Frame("[unknown]", CodeKind.NATIVE, Module("[unknown]")),)
_leaf, _ending = itemgetter(slice(ID_SIZE)), itemgetter(slice(-ID_SIZE, None))


class TargetTotals:
    """The counters behind one target's metrics. Times are in nanoseconds."""

    def __init__(self, settings: MetricSettings) -> None:
        # By process and thread.
        self.samples = Counters()
        self.cpu = Counters()
        self.runqueue = Counters()
        self.gil_wait = Counters()
        # By process and kind.
        self.delays = Counters()
        # By function and module.
        self.functions = Counters()
        # These start at 0, since rate() cannot see a series' first value.
        self.code = Counter({kind.value: 0 for kind in CodeKind if kind is not CodeKind.WAITING})
        self.stacks = Counter({WHOLE: 0, **{cut.value: 0 for cut in Cut}})
        self.functions.add(_ALL_OTHERS, 0)
        self.total_cpu = 0
        self.unnamed_leaves = 0
        # A counter cannot be corrected later, so samples leave out the share last estimated.
        self._stolen_share = 0.0
        self._sampled, self._cpu_at_estimate = Weight(), 0
        self._processes = Ranking[str]()
        self._threads = Ranking[tuple[str, str]]()
        self._functions = Ranking[tuple[str, str]]()
        # What the metrics ask of each leaf in this pool.
        self._pool = FramePool()
        self._leaves = Memo(functools.partial(_describe_leaf, self._pool))
        self.configure(settings)

    def configure(self, settings: MetricSettings) -> None:
        self._settings = settings
        self._naming = Naming(settings.fold_numbers, settings.thread_names)
        self._labels = functools.lru_cache(maxsize=4096)(weakly(self._fold))

    def add_samples(self, pool: FramePool, samples: list[PackedSample], now: int) -> None:
        """Counter goes through the samples, since it does so in C. No stack is unpacked."""
        _, weights, _, threads, stacks = zip(*samples, strict=True)
        for ending, count in Counter(map(_ending, stacks)).items():
            self.stacks[pool.ending_of(ending).cut or WHOLE] += count
        if pool is not self._pool:
            self._pool, self._leaves = pool, Memo(functools.partial(_describe_leaf, pool))
        functions: defaultdict[tuple[str, str], int] = defaultdict(int)
        kept_share, leaves = 1 - self._stolen_share, self._leaves
        self._sampled.samples += len(samples)
        self._sampled.nanoseconds += sum(weights)
        weighed = Counter(zip(map(leaves.__getitem__, map(_leaf, stacks)), weights, strict=True))
        for ((labels, kind, is_named), weight), count in weighed.items():
            nanoseconds = round(weight * count * kept_share)
            self.code[kind] += nanoseconds
            self.unnamed_leaves += 0 if is_named else count
            functions[labels] += nanoseconds
        for thread, count in Counter(threads).items():
            self.samples.add(self._place(self._labels(names_of(thread)), 0, now), count)
        for key, weight in functions.items():
            is_placed = self._functions.admits(key, weight, now, self._settings.max_functions)
            self.functions.add(key if is_placed else _ALL_OTHERS, weight)

    def add_usage(self, usage: list[Usage], now: int) -> None:
        cpu: Counter[tuple[str, str]] = Counter()
        runqueue: Counter[tuple[str, str]] = Counter()
        for each in usage:
            labels = self._labels(names_of(each.thread))
            cpu[labels] += each.cpu_ns
            runqueue[labels] += each.runqueue_ns
        for labels, nanoseconds in cpu.most_common():
            key = self._place(labels, nanoseconds, now)
            self.total_cpu += nanoseconds
            self.cpu.add(key, nanoseconds)
            self.runqueue.add(key, runqueue[labels])
            self.samples.add(key, 0)

    def add_waits(self, waits: list[Sample], now: int) -> None:
        for wait in waits:
            if cause_of(wait.stack) == GIL_WAIT.function:
                key = self._place(self._labels(names_of(wait.thread)), 0, now)
                self.gil_wait.add(key, wait.weight)

    def add_delays(self, process: str, delays: dict[str, int], now: int) -> None:
        label = self._naming.process_label(process)
        if not self._processes.admits(label, 0, now, self._settings.max_processes):
            label = OTHER
        for kind, nanoseconds in delays.items():
            self.delays.add((label, kind), nanoseconds)

    def estimate_stolen_time(self, host: HostTime) -> None:
        """`host` is for the time since the last call."""
        accounted_ns = self.total_cpu - self._cpu_at_estimate
        self._stolen_share = stolen_share(self._sampled, accounted_ns, host)
        self._sampled, self._cpu_at_estimate = Weight(), self.total_cpu

    def review(self, now: int) -> None:
        """Expire idle series, and give hot newcomers the places of cold ones."""
        settings = self._settings
        idle_since = now - settings.expire_after_ns
        for key in self._functions.review(idle_since, settings.max_functions):
            if key != _ALL_OTHERS:
                self.functions.retire(key, _ALL_OTHERS)
        threads = self._threads.review(idle_since, settings.max_threads)
        processes = self._processes.review(idle_since, settings.max_processes) - {OTHER}
        if not threads and not processes:
            return
        for counters in (self.samples, self.cpu, self.runqueue, self.gil_wait):
            for process, thread in counters.labels():
                if process in processes:
                    counters.retire((process, thread), _ALL_OTHERS)
                elif (process, thread) in threads and thread != OTHER:
                    counters.retire((process, thread), (process, OTHER))
        for process, kind in self.delays.labels():
            if process in processes:
                self.delays.retire((process, kind), (OTHER, kind))

    def _fold(self, thread: Thread) -> tuple[str, str]:
        return self._naming.process_label(thread.process), self._naming.thread_label(thread)

    def _place(self, labels: tuple[str, str], nanoseconds: int, now: int) -> tuple[str, str]:
        if not self._processes.admits(labels[0], nanoseconds, now, self._settings.max_processes):
            return _ALL_OTHERS
        if not self._threads.admits(labels, nanoseconds, now, self._settings.max_threads):
            return labels[0], OTHER
        return labels


def _describe_leaf(pool: FramePool, leaf_id: FrameId) -> tuple[tuple[str, str], str, bool]:
    """Its labels, its kind of code, and whether it has a name."""
    leaf = (pool.frames_of(leaf_id) or _NO_FRAMES)[0]
    return function_labels(leaf), leaf.kind.value, leaf.named
