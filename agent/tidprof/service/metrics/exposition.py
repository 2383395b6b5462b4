"""The metrics, as the Prometheus client library wants them."""

import gzip
import platform
import resource
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.metrics_core import Metric
from prometheus_client.process_collector import ProcessCollector

from tidprof import __version__
from tidprof.kernel.footprint import Footprint
from tidprof.profile.model import ContainerName
from tidprof.service.config.quantities import SECOND
from tidprof.service.history.store import Store
from tidprof.service.http.exchange import Request, Response
from tidprof.service.metrics.totals import Totals


class Family(NamedTuple):
    """One metric's labels and help text."""

    labels: tuple[str, ...]
    help: str


_BY_THREAD = ("target", "process", "thread")
# A name that ends in "_total" is a counter, any other a gauge. Seconds are given in nanoseconds.
FAMILIES = {
    "tidprof_samples_total": Family(_BY_THREAD, "Samples taken."),
    "tidprof_thread_cpu_seconds_total": Family(
        _BY_THREAD, "CPU time by the kernel's accounting, exited threads included."
    ),
    "tidprof_thread_runqueue_seconds_total": Family(
        _BY_THREAD, "Time spent runnable but waiting for a CPU."
    ),
    "tidprof_thread_gil_wait_seconds_total": Family(
        _BY_THREAD, "Time spent asleep for CPython's GIL, in targets with waits."
    ),
    "tidprof_target_cpu_seconds_total": Family(
        ("target",), "CPU time of all the target's threads by the kernel's accounting."
    ),
    "tidprof_delay_seconds_total": Family(
        ("target", "process", "kind"), "Time spent waiting for block I/O, swap-in or reclaim."
    ),
    "tidprof_function_cpu_seconds_total": Family(
        ("target", "function", "module"), "Sampled self time of the hottest functions."
    ),
    "tidprof_code_cpu_seconds_total": Family(
        ("target", "kind"), "Sampled time by the kind of code that was running."
    ),
    "tidprof_stacks_total": Family(
        ("target", "outcome"), "Samples whose stack is whole, or why it was cut."
    ),
    "tidprof_unnamed_samples_total": Family(
        ("target",), "Samples whose running function has no name."
    ),
    "tidprof_target_processes": Family(("target",), "Processes with a thread in the target."),
    "tidprof_target_threads": Family(("target",), "Threads in the target."),
    "tidprof_samples_lost_total": Family(("reason",), "Samples that never reached the agent."),
    "tidprof_problems_total": Family(
        ("kind",), "Bad inputs and failures that cost names, rules, accounting or history."
    ),
    "tidprof_sampling_frequency_hertz": Family(
        (), "Samples kept for each second of CPU time: the frequency, or less under cpu_budget."
    ),
    "tidprof_walks_total": Family(("finished_by",), "Walks of a user stack."),
    "tidprof_config_reloads_total": Family(("result",), "Attempts to reload the config file."),
    "tidprof_config_last_reload_successful": Family((), "0 while a bad config file is ignored."),
    "tidprof_history_bytes": Family(("place",), "Size of the stored history."),
    "tidprof_history_oldest_timestamp_seconds": Family((), "Where the stored history begins."),
    "tidprof_bpf_map_entries": Family(("map",), "Entries in a BPF map that can fill up."),
    "tidprof_bpf_map_max_entries": Family(("map",), "Capacity of a BPF map that can fill up."),
    "tidprof_bpf_cpu_seconds_total": Family(
        ("program",), "Run time of a BPF program, while the kernel measures it."
    ),
    "tidprof_helper_cpu_seconds_total": Family(
        (), "CPU time of the agent's finished child processes."
    ),
    "tidprof_build_info": Family(("version", "python"), "Always 1."),
}

# Counting the entries of full maps takes some tens of milliseconds.
_FOOTPRINT_INTERVAL_SECONDS = 10

# By metric, then by the values of its labels.
Values = dict[str, Mapping[tuple[str, ...], float]]


class Metrics:
    """Renders the totals for a scrape."""

    def __init__(self, totals: Totals, store: Store, measure: Callable[[], Footprint]) -> None:
        self._totals, self._store, self._measure = totals, store, measure
        self._footprint, self._measured_at = measure(), time.monotonic()
        self._process = ProcessCollector(registry=None)

    def render(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = encode(self)
        if gzip_accepted(request.headers.get("Accept-Encoding", "")):
            return Response(
                gzip.compress(body, 1), content_type, headers={"Content-Encoding": "gzip"}
            )
        return Response(body, content_type)

    def collect(self) -> Iterator[Metric]:
        with self._totals.lock:
            values, targets = _read_totals(self._totals), self._totals.targets
        values |= self._describe_agent()
        for name, family in FAMILIES.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = Metric(name.removesuffix("_total"), family.help, kind)
            unit = SECOND if "_seconds" in name else 1
            for key, value in values.get(name, {}).items():
                labels = dict(zip(family.labels, key, strict=False))
                container = zip(ContainerName._fields, key[len(labels) :], strict=False)
                labels |= {label: text for label, text in container if text}
                if "target" in labels:
                    labels |= targets[labels["target"]].labels
                metric.add_sample(name, labels, value / unit)
            yield metric
        yield from self._process.collect()

    def _describe_agent(self) -> Values:
        if time.monotonic() - self._measured_at > _FOOTPRINT_INTERVAL_SECONDS:
            self._footprint, self._measured_at = self._measure(), time.monotonic()
        children, oldest = resource.getrusage(resource.RUSAGE_CHILDREN), self._store.oldest()
        return {
            "tidprof_history_bytes": _by_one_label(self._store.sizes()),
            "tidprof_history_oldest_timestamp_seconds": {} if oldest is None else {(): oldest},
            "tidprof_bpf_map_entries": _by_one_label(self._footprint.entries),
            "tidprof_bpf_map_max_entries": _by_one_label(self._footprint.max_entries),
            "tidprof_bpf_cpu_seconds_total": _by_one_label(self._footprint.run_time_ns),
            "tidprof_helper_cpu_seconds_total": {
                (): round((children.ru_utime + children.ru_stime) * SECOND)
            },
            "tidprof_build_info": {(__version__, platform.python_version()): 1},
        }


def _read_totals(totals: Totals) -> Values:
    by_target: dict[str, dict[tuple[str, ...], float]] = {}
    for target, target_totals in totals.by_target.items():
        threads = totals.threads.get(target, [])
        own: Values = {
            "tidprof_samples_total": target_totals.samples.show(),
            "tidprof_thread_cpu_seconds_total": target_totals.cpu.show(),
            "tidprof_thread_runqueue_seconds_total": target_totals.runqueue.show(),
            "tidprof_thread_gil_wait_seconds_total": target_totals.gil_wait.show(),
            "tidprof_target_cpu_seconds_total": {(): target_totals.total_cpu},
            "tidprof_delay_seconds_total": target_totals.delays.show(),
            "tidprof_function_cpu_seconds_total": target_totals.functions.show(),
            "tidprof_code_cpu_seconds_total": _by_one_label(target_totals.code),
            "tidprof_stacks_total": _by_one_label(target_totals.stacks),
            "tidprof_unnamed_samples_total": {(): target_totals.unnamed_leaves},
            "tidprof_target_processes": {(): len({each.process.pid for each in threads})},
            "tidprof_target_threads": {(): len(threads)},
        }
        for name, series in own.items():
            by_target.setdefault(name, {}).update({(target, *k): v for k, v in series.items()})
    return {
        **by_target,
        "tidprof_samples_lost_total": _by_one_label(totals.lost),
        "tidprof_problems_total": _by_one_label(totals.problems),
        "tidprof_sampling_frequency_hertz": {(): totals.sampling_rate},
        "tidprof_walks_total": _by_one_label(totals.walks),
        "tidprof_config_reloads_total": _by_one_label(totals.reloads),
        "tidprof_config_last_reload_successful": {(): not totals.reload_error},
    }


def _by_one_label(values: Mapping[str, int]) -> dict[tuple[str, ...], int]:
    return {(str(label),): value for label, value in values.items()}
