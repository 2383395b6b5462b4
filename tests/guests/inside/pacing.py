"""Emulation slows the agent some fifty times, but not the timers that give it its samples."""

import contextlib
import signal
import threading
import time

from tests.live.recording import recording
from tests.live.running import Running, cpu_seconds

_INTERVAL_SECONDS = 0.4


def is_idle(agent_pid):
    before = cpu_seconds(agent_pid)
    time.sleep(5)
    return cpu_seconds(agent_pid) - before < 2.5


@contextlib.contextmanager
def paced(agent_pid, signal_workload):
    """Keeps the workload stopped while the agent is busy, so that it cannot fall behind."""
    ended = threading.Event()

    def pace():
        before = cpu_seconds(agent_pid)
        while not ended.wait(_INTERVAL_SECONDS):
            now = cpu_seconds(agent_pid)
            is_busy = now - before > 0.8 * _INTERVAL_SECONDS
            signal_workload(signal.SIGSTOP if is_busy else signal.SIGCONT)
            before = now
        signal_workload(signal.SIGCONT)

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
            with paced(recorded.tidprof.pid, workload.process.send_signal):
                workload.send()
                workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded
