"""The long-running agent. The thread that runs it does the sampling, and never waits for others."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

from tidprof.errors import TidprofError
from tidprof.kernel import capabilities
from tidprof.kernel.records import Identity
from tidprof.pipeline.batch import Batch
from tidprof.pipeline.startup import open_pipeline
from tidprof.service.config.settings import ConfigOrigin
from tidprof.service.cpu_budget import CpuBudget
from tidprof.service.heartbeat import Heartbeat
from tidprof.service.history.recorder import Recorder
from tidprof.service.history.store import Store
from tidprof.service.history.window import Drain
from tidprof.service.http.listener import Listener
from tidprof.service.http.routes import Routes
from tidprof.service.metrics import delays
from tidprof.service.metrics.totals import Totals
from tidprof.service.notify import Notifier
from tidprof.service.preparation import Setup, needing_restart, prepare
from tidprof.service.target_slots import TargetSlots
from tidprof.targets.target import Target

if TYPE_CHECKING:
    from tidprof.pipeline.pipeline import Pipeline

# After each system call, the sampling thread waits this long for a thread that is computing.
# Python's default of 5 ms would let the ring overflow.
_SWITCH_INTERVAL_SECONDS = 0.0002
_FAREWELL_SECONDS = 1
_OVER_BUDGET_NOTE = (
    "The agent uses more than cpu_budget, even with few samples. Answering requests and reading "
    "each thread's clock take the time. Raise the budget, scrape less often, or choose fewer "
    "threads."
)


class Signals:
    """Notes the signals that ask the service to reload or to stop."""

    def __init__(self) -> None:
        self.wants_reload = self.wants_stop = False
        # Becomes readable on a signal, which cuts the pipeline's sleep short.
        self.descriptor, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGHUP:
            self.wants_reload = True
        else:
            self.wants_stop = True


def serve(origin: ConfigOrigin, log: Callable[[str], None]) -> None:
    notifier, setup, signals = Notifier(), prepare(origin), Signals()
    config, mode = setup.config, "wall" if setup.wants_waits else "cpu"
    with (
        contextlib.closing(Listener(config.listen)) as listener,
        contextlib.closing(Store(config.history)) as store,
        contextlib.closing(open_pipeline(config.frequency, mode, cpus=config.cpus)) as pipeline,
    ):
        pipeline.reads_runtimes = config.runtimes
        measures_delays = delays.kernel_accounts_delays()
        for_delays = [capabilities.NET_ADMIN] if measures_delays else []
        capabilities.keep_only([*capabilities.FOR_SAMPLING, *for_delays])
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        # Nothing that exists by now is garbage, and collections need not look at it again.
        gc.freeze()
        pipeline.sampler.watch(signals.descriptor)
        service = Service(origin, setup, pipeline, listener, store, log)
        # Imported only now, since it would delay the first sample.
        from tidprof.service.http.server import Server

        server = Server(listener.socket, service.routes, log)
        if measures_delays:
            threading.Thread(
                target=delays.poll_for_ever, args=(service.totals,), name="delays", daemon=True
            ).start()
        scheme = "https" if setup.access.tls else "http"
        place = listener.address if listener.address.path else f"{scheme}://{listener.address}"
        status = f"sampling at {config.frequency} Hz, listening on {place}"
        log(status)
        notifier.ready(status)
        while not signals.wants_stop:
            service.step()
            notifier.made_progress(time.monotonic_ns())
            if signals.wants_reload:
                signals.wants_reload = False
                notifier.reloading()
                service.reload()
                notifier.ready(service.totals.reload_error or status)
        notifier.stopping()
        service.stop()
        server.stop(_FAREWELL_SECONDS)


class Service:
    """Passes each drain on to the metrics and the history. It samples from its creation on."""

    def __init__(
        self,
        origin: ConfigOrigin,
        setup: Setup,
        pipeline: "Pipeline",
        listener: Listener,
        store: Store,
        log: Callable[[str], None],
    ) -> None:
        self.totals = Totals()
        self._origin, self._pipeline, self._listener, self._log = origin, pipeline, listener, log
        self._started_with = setup.config
        self._target_slots, self._heartbeat = TargetSlots(), Heartbeat()
        self._listed_threads: list[Identity] | None = None
        self._notes_logged: set[str] = set()
        self._budget = CpuBudget()
        sampler = pipeline.sampler
        sampler.watch(self._heartbeat.descriptor)
        store.trim(time.time_ns())
        self._recorder = Recorder(store, self.totals, sampler.period_ns, time.monotonic_ns())
        self.routes = Routes(
            setup.access,
            listener.is_loopback,
            self.totals,
            self._recorder,
            self._heartbeat,
            sampler.footprint,
        )
        self._adopt(setup)
        self._target_slots.adopt(self._target_slots.plan(setup.targets.values()), 0, 0)
        pipeline.start(list(setup.targets.values()))
        self._drain(sweep=True)

    def step(self) -> None:
        self._pipeline.wait(self._recorder.seconds_to_next_drain(time.monotonic_ns()))
        gc.disable()  # a drain frees its many objects itself, and collections would visit each
        self._drain(self._heartbeat.wants_sweep)
        gc.enable()

    def reload(self) -> None:
        try:
            setup = prepare(self._origin, self._setup)
            if setup.wants_waits and self._pipeline.sampler.wait_hooks is None:
                raise TidprofError("the first target with waits takes a restart of tidprof.")
            self._retarget(self._target_slots.plan(setup.targets.values()))
        except TidprofError as error:
            self.totals.count_reload(str(error))
            self._log(f"error: the reload failed, and the old config stays in force: {error}")
            return
        self._adopt(setup)
        self.totals.count_reload("")
        if keys := needing_restart(self._started_with, setup.config):
            self._log(f"warning: a change of {' and '.join(keys)} takes a restart.")
        self._drain(sweep=True)
        self._log(f"reloaded; the targets are {', '.join(setup.targets)}")

    def stop(self) -> None:
        self._heartbeat.stop()
        now = time.monotonic_ns()
        for batch in self._pipeline.stop():
            self._recorder.add(self._pass_on(batch, now, False), self._pipeline.findings)
        self._recorder.close(now, self._pipeline.findings)

    def _adopt(self, setup: Setup) -> None:
        self._setup = setup
        self.totals.configure(setup.config)
        self._recorder.usage.use(self.totals.naming)
        self._budget.set_share(setup.config.cpu_budget)
        self.routes.access = setup.access
        store = self._recorder.store
        if setup.config.history.directory == store.settings.directory:
            store.settings = setup.config.history
        address, access = self._listener.address, setup.access
        missing = [n for n, has in (("a token", access.token), ("TLS", access.tls)) if not has]
        if address.path or self._listener.is_loopback:
            return
        if not access.token and not access.is_public:
            self._log(
                f"warning: other hosts can scrape metrics from {address}, but not profiles. "
                "For those, set auth.token_file or auth.public in the config file."
            )
        elif missing:
            self._log(
                f"warning: {address} is open to the network without {' or '.join(missing)}, "
                "so others may read stacks. Set [auth] and [tls] in the config file."
            )

    def _retarget(self, slots: list[Target | None]) -> None:
        if slots == self._target_slots.slots:
            return
        self._drain(sweep=True)
        began = time.monotonic_ns()
        try:
            self._pipeline.retarget(slots)
        except TidprofError:
            self._pipeline.retarget(self._target_slots.slots)
            raise
        self._target_slots.adopt(slots, began, time.monotonic_ns())

    def _drain(self, sweep: bool) -> None:
        pipeline, began = self._pipeline, time.monotonic_ns()
        sweep = sweep or self._recorder.wants_sweep(began)
        batch = pipeline.drain(sweep)
        self._recorder.add(self._pass_on(batch, began, sweep), pipeline.findings)
        self._keep_budget()
        if pipeline.threads is not self._listed_threads:
            self._listed_threads = pipeline.threads
            self._take_stock()
        self._heartbeat.beat(sweep)

    def _keep_budget(self) -> None:
        pipeline, budget, now = self._pipeline, self._budget, time.monotonic_ns()
        before = budget.keeps_one_in
        budget.review(now, time.process_time_ns(), pipeline.sampler.unthinned)
        if budget.keeps_one_in != before:
            pipeline.sampler.selection.keep_one_in(budget.keeps_one_in)
        pipeline.saves_work = budget.is_tight
        if budget.is_out_of_reach:
            pipeline.findings.problem("over_cpu_budget", _OVER_BUDGET_NOTE)
        # A newborn thread is sampled only if it is followed.
        rarest = max(budget.keeps_one_in.samples, budget.keeps_one_in.thread_changes)
        self.totals.sampling_rate = self._started_with.frequency / rarest

    def _pass_on(self, batch: Batch, began: int, swept: bool) -> Drain:
        parts = self._target_slots.split(batch) | self._target_slots.split_waits(batch)
        self.totals.add(parts, began)
        complete_until = min(self._pipeline.complete_until, self._pipeline.waits_complete_until)
        return Drain(parts, began, swept, complete_until)

    def _take_stock(self) -> None:
        threads = defaultdict(list)
        for identity in self._pipeline.threads:
            for name in self._target_slots.group_of(identity.targets):
                threads[name].append(identity)
        self.totals.take_stock(dict(threads), self._pipeline.findings, self._pipeline.walks)
        self.totals.estimate_stolen_time(time.monotonic_ns())
        for note in self.totals.notes:
            if note not in self._notes_logged:
                self._notes_logged.add(note)
                self._log(f"note: {note}")
