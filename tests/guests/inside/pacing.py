"""Emulation slows the agent some fifty times, but not the timers that give it its samples."""

import contextlib
import signal
import threading

from tests.live.recording import recording
from tests.live.running import Running, cpu_seconds

_INTERVAL_SECONDS = 0.4


@contextlib.contextmanager
def paced(tidprof, *workloads):
    """Keeps the workloads stopped while the agent is busy, so that it cannot fall behind."""
    ended = threading.Event()

    def signal_all(number):
        for workload in workloads:
            workload.process.send_signal(number)

    def pace():
        before = cpu_seconds(tidprof.pid)
        while not ended.wait(_INTERVAL_SECONDS):
            now = cpu_seconds(tidprof.pid)
            signal_all(signal.SIGSTOP if now - before > 0.8 * _INTERVAL_SECONDS else signal.SIGCONT)
            before = now
        signal_all(signal.SIGCONT)

    thread = threading.Thread(target=pace)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def record_paced(command, *options, chooser="-p", rate=99):
    """For a workload that prints "ready", works once it reads a line, and prints JSON."""
    with Running(*command, cwd="/tmp") as workload:
        workload.await_line("ready")
        with recording(chooser, workload.pid, "--no-source", *options, rate=rate) as recorded:
            with paced(recorded.tidprof, workload):
                workload.send()
                workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded
