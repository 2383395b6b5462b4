"""What has been counted for one target since the agent began watching it."""

import functools
from collections import Counter, defaultdict
from itertools import repeat
from operator import itemgetter

from tidprof.pipeline.batch import PackedSample, Sample, Usage
from tidprof.profile.cuts import Cut
from tidprof.profile.frame_pool import ID_SIZE, FrameId, FramePool, Memo
from tidprof.profile.model import CodeKind, ContainerName, Frame, Module, Thread, Weight
from tidprof.profile.stolen_time import HostTime, stolen_share
from tidprof.profile.waits import GIL_WAIT, cause_of
from tidprof.service.config.settings import MetricSettings
from tidprof.service.metrics.function_labels import function_labels
from tidprof.service.metrics.series import OTHER, Counters, Labels, Ranking
from tidprof.service.names import Naming, names_of
from tidprof.support.weak_method import weakly

WHOLE = "whole"
_ALL_OTHERS = (OTHER, OTHER)
_OTHER_CONTAINERS = (OTHER,) * len(ContainerName._fields)
_NO_FRAMES = (Frame("[unknown]", CodeKind.NATIVE, Module("[unknown]")),)
_leaf, _ending = itemgetter(slice(ID_SIZE)), itemgetter(slice(-ID_SIZE, None))


class TargetTotals:
    """The counters behind one target's metrics. Times are in nanoseconds.

    If the target is chosen by container or pod, a `ContainerName` follows the two labels of a key.
    """

    def __init__(self, settings: MetricSettings, by_container: bool = False) -> None:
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
        self._containers = Ranking[Labels]()
        self._processes = Ranking[Labels]()
        self._threads = Ranking[Labels]()
        self._functions = Ranking[Labels]()
        # What the metrics ask of each leaf in this pool.
        self._pool = FramePool()
        self._leaves = Memo(functools.partial(_describe_leaf, self._pool))
        self.configure(settings, by_container)

    def configure(self, settings: MetricSettings, by_container: bool) -> None:
        self._settings, self._by_container = settings, by_container
        self._naming = Naming(settings.fold_numbers, settings.thread_names)
        self._labels = functools.lru_cache(maxsize=4096)(weakly(self._fold))

    def add_samples(self, pool: FramePool, samples: list[PackedSample], now: int) -> None:
        """Counter goes through the samples, since it does so in C. No stack is unpacked."""
        _, weights, _, threads, stacks = zip(*samples, strict=True)
        for ending, count in Counter(map(_ending, stacks)).items():
            self.stacks[pool.ending_of(ending).cut or WHOLE] += count
        if pool is not self._pool:
            self._pool, self._leaves = pool, Memo(functools.partial(_describe_leaf, pool))
        functions: defaultdict[Labels, int] = defaultdict(int)
        kept_share, leaves = (
            1 - self._stolen_share,
            map(self._leaves.__getitem__, map(_leaf, stacks)),
        )
        self._sampled.samples += len(samples)
        self._sampled.nanoseconds += sum(weights)
        containers: dict[Thread, Labels] = {}
        for thread, count in Counter(threads).items():
            key = self._place(self._labels(names_of(thread)), 0, now)
            self.samples.add(key, count)
            containers[thread] = key[2:]
        each_container = map(containers.__getitem__, threads) if self._by_container else repeat(())
        weighed = Counter(zip(leaves, weights, each_container, strict=False))
        for ((labels, kind, is_named), weight, container), count in weighed.items():
            nanoseconds = round(weight * count * kept_share)
            self.code[kind] += nanoseconds
            self.unnamed_leaves += 0 if is_named else count
            functions[labels + container] += nanoseconds
        for key, weight in functions.items():
            is_placed = self._functions.admits(key, weight, now, self._settings.max_functions)
            self.functions.add(key if is_placed else _ALL_OTHERS + key[2:], weight)

    def add_usage(self, usage: list[Usage], now: int) -> None:
        cpu: Counter[Labels] = Counter()
        runqueue: Counter[Labels] = Counter()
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

    def add_delays(self, thread: Thread, delays: dict[str, int], now: int) -> None:
        """For the whole of that thread's process."""
        process, _, *container = self._place_process(self._labels(names_of(thread)), 0, now)
        for kind, nanoseconds in delays.items():
            self.delays.add((process, kind, *container), nanoseconds)

    def estimate_stolen_time(self, host: HostTime) -> None:
        """`host` is for the time since the last call."""
        accounted_ns = self.total_cpu - self._cpu_at_estimate
        self._stolen_share = stolen_share(self._sampled, accounted_ns, host)
        self._sampled, self._cpu_at_estimate = Weight(), self.total_cpu

    def review(self, now: int) -> None:
        """Expire idle series, and give hot newcomers the places of cold ones."""
        settings = self._settings
        idle_since = now - settings.expire_after_ns
        functions = self._functions.review(idle_since, settings.max_functions)
        threads = self._threads.review(idle_since, settings.max_threads)
        processes = self._processes.review(idle_since, settings.max_processes)
        containers = self._containers.review(idle_since, settings.max_processes)

        def hand_on(counters: Counters, key: Labels, first: str, second: str) -> None:
            """To the series with these two labels, unless its container has lost its place."""
            heir = first, second, *(_OTHER_CONTAINERS if key[2:] in containers else key[2:])
            if heir != key:
                counters.retire(key, heir)

        for key in self.functions.labels() if containers else functions:
            if key in functions or key[2:] in containers:
                hand_on(self.functions, key, OTHER, OTHER)
        if not (threads or processes or containers):
            return

        def has_lost_process(key: Labels) -> bool:
            return _of_process(key) in processes or key[2:] in containers

        for counters in (self.samples, self.cpu, self.runqueue, self.gil_wait):
            for key in counters.labels():
                if has_lost_process(key):
                    hand_on(counters, key, OTHER, OTHER)
                elif key in threads:
                    hand_on(counters, key, key[0], OTHER)
        for key in filter(has_lost_process, self.delays.labels()):
            hand_on(self.delays, key, OTHER, key[1])

    def _fold(self, thread: Thread) -> Labels:
        labels = self._naming.labels(thread)
        return labels if self._by_container else labels[:2]

    def _place(self, labels: Labels, nanoseconds: int, now: int) -> Labels:
        """The key that counts for these labels, with [other] for each that has no place."""
        key = self._place_process(labels, nanoseconds, now)
        if key != labels or self._threads.admits(key, nanoseconds, now, self._settings.max_threads):
            return key
        return key[0], OTHER, *key[2:]

    def _place_process(self, labels: Labels, nanoseconds: int, now: int) -> Labels:
        container, places = labels[2:], self._settings.max_processes
        if container and not self._containers.admits(container, nanoseconds, now, places):
            return _ALL_OTHERS + _OTHER_CONTAINERS
        if not self._processes.admits(_of_process(labels), nanoseconds, now, places):
            return _ALL_OTHERS + container
        return labels


def _of_process(key: Labels) -> Labels:
    return key[0], *key[2:]


def _describe_leaf(pool: FramePool, leaf_id: FrameId) -> tuple[tuple[str, str], str, bool]:
    """Its labels, its kind of code, and whether it has a name."""
    leaf = (pool.frames_of(leaf_id) or _NO_FRAMES)[0]
    return function_labels(leaf), leaf.kind.value, leaf.named
