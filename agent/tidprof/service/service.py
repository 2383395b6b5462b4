"""The long-running agent. The thread that runs it does the sampling and nothing that can wait."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable

from tidprof.kernel import capabilities
from tidprof.pipeline.startup import open_pipeline
from tidprof.service.access import load_access
from tidprof.service.config import ConfigSource
from tidprof.service.ledger import Ledger
from tidprof.service.notify import Notifier
from tidprof.service.pulse import Pulse
from tidprof.service.roster import Roster
from tidprof.service.routes import Routes
from tidprof.service.server import Server


def serve(source: ConfigSource, log: Callable[[str], None]) -> None:
    from tidprof.cli.stop_signals import StopSignals

    notifier = Notifier()
    config = source.read()
    targets = [each.selectors.resolve(name) for name, each in config.targets.items()]
    access = load_access(config)
    with (
        contextlib.closing(Server(config.listen, log)) as server,
        contextlib.closing(open_pipeline(config.frequency)) as pipeline,
    ):
        capabilities.keep_only(capabilities.FOR_SAMPLING)
        signals, roster, ledger, pulse = StopSignals(), Roster(), Ledger(), Pulse()
        pipeline.sampler.watch(signals.descriptor)
        pipeline.sampler.watch(pulse.descriptor)
        ledger.configure(config)
        roster.adopt(roster.plan(targets), 0, 0)
        pipeline.start(targets)
        pulse.beat(False)
        server.start(Routes(access, server.is_loopback, ledger, pulse))
        status = f"sampling at {config.frequency} Hz, listening on http://{server.address}"
        log(status)
        notifier.ready(status)
        while not signals.received:
            pipeline.wait()
            now, sweep = time.monotonic_ns(), pulse.wants_sweep
            ledger.add(roster.split(pipeline.drain(sweep)), now)
            threads = defaultdict(list)
            for identity in pipeline.threads:
                for name in roster.group_of(identity.targets):
                    threads[name].append(identity)
            ledger.threads = threads
            pulse.beat(sweep)
            notifier.made_progress(now)
        notifier.stopping()
