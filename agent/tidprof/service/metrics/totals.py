"""The running totals that the sampling thread writes and requests read."""

import threading
from collections import Counter

from tidprof.kernel.records import Identity
from tidprof.pipeline.batch import Batch
from tidprof.process import procfs
from tidprof.profile.findings import Findings
from tidprof.profile.model import Thread
from tidprof.service.config.settings import Config, TargetSettings
from tidprof.service.metrics.series import REVIEW_INTERVAL_NS
from tidprof.service.metrics.target_totals import TargetTotals
from tidprof.service.names import Naming
from tidprof.service.target_slots import Group

# Long enough for sampled time to be compared with accounted time.
_COMPARISON_INTERVAL_NS = 9_000_000_000


class Totals:
    """All that the metrics and the status page show.

    Hold `lock` to read it, and only for as long as a copy takes.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.by_target: dict[str, TargetTotals] = {}
        self.targets: dict[str, TargetSettings] = {}
        self.naming = Naming()
        # Each target's threads at the last sweep.
        self.threads: dict[str, list[Identity]] = {}
        # Samples for each second of CPU time that are being kept just now.
        self.sampling_rate = 0.0
        self.lost = Counter({"ring_full": 0})
        self.walks = {"kernel": 0, "agent": 0}
        self.sources: set[str] = set()
        self.reloads = Counter({"success": 0, "failure": 0})
        # Why the last reload failed; empty if it did not.
        self.reload_error = ""
        self._reviewed_at = 0
        # The service's own problems.
        self._findings = Findings()
        self._pipeline_problems: Counter[str] = Counter()
        self._pipeline_notes: list[str] = []
        self._host_time = procfs.read_host_time()
        self._compared_at = 0

    @property
    def notes(self) -> list[str]:
        return self._findings.notes + self._pipeline_notes

    @property
    def problems(self) -> Counter[str]:
        return self._findings.problems + self._pipeline_problems

    def problem(self, kind: str, note: str) -> None:
        with self.lock:
            self._findings.problem(kind, note)

    def count_reload(self, error: str) -> None:
        with self.lock:
            self.reloads["failure" if error else "success"] += 1
            self.reload_error = error

    def take_stock(
        self, threads: dict[str, list[Identity]], findings: Findings, walks: Counter[str]
    ) -> None:
        with self.lock:
            self.threads = threads
            self.walks.update(walks)
            self.sources = set(findings.sources)
            self._pipeline_problems = findings.problems.copy()
            self._pipeline_notes = findings.notes.copy()

    def configure(self, config: Config) -> None:
        """A target that keeps its name keeps its counters."""
        with self.lock:
            self.by_target = {
                name: self.by_target.get(name) or TargetTotals(config.metrics)
                for name in config.targets
            }
            for name, target_totals in self.by_target.items():
                by_container = config.targets[name].selectors.chooses_containers
                target_totals.configure(config.metrics, by_container)
            self.targets = config.targets
            self.naming = Naming(config.metrics.fold_numbers, config.metrics.thread_names)

    def add(self, parts: dict[Group, Batch], now: int) -> None:
        with self.lock:
            for group, batch in parts.items():
                self.lost.update(batch.lost_by_reason())
                for target_totals in filter(None, map(self.by_target.get, group)):
                    if batch.samples:
                        target_totals.add_samples(batch.pool, batch.samples, now)
                    if batch.usage:
                        target_totals.add_usage(batch.usage, now)
                    if batch.waits:
                        target_totals.add_waits(batch.waits, now)
            if now - self._reviewed_at >= REVIEW_INTERVAL_NS:
                self._reviewed_at = now
                for target_totals in self.by_target.values():
                    target_totals.review(now)

    def estimate_stolen_time(self, now: int) -> None:
        """Call it after a sweep, when samples and accounting cover the same time."""
        if now - self._compared_at < _COMPARISON_INTERVAL_NS:
            return
        earlier, self._host_time, self._compared_at = self._host_time, procfs.read_host_time(), now
        with self.lock:
            for target_totals in self.by_target.values():
                target_totals.estimate_stolen_time(self._host_time.since(earlier))

    def add_delays(self, target: str, thread: Thread, delays: dict[str, int], now: int) -> None:
        with self.lock:
            if target_totals := self.by_target.get(target):
                target_totals.add_delays(thread, delays, now)
