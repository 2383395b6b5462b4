"""--cpus keeps the timers off the other CPUs."""

import os
import signal

from tests.live.recording import assert_share, count, recording
from tests.live.running import run_tidprof
from tests.live.sampled_time import about
from tests.live.service.workers import Worker, unique_name

SAMPLED, ISOLATED = sorted(os.sched_getaffinity(0))[:2]


def test_work_on_another_cpu_is_not_sampled_and_what_was_mapped_there_is_named():
    name = unique_name()
    with recording("--process", name, "--cpus", SAMPLED) as recorded:
        with Worker(name, prefix=("taskset", "--cpu-list", ISOLATED)) as worker:
            worker.do("first 0.3")
            os.sched_setaffinity(worker.pid, {SAMPLED})
            worker.do("second 0.5")
        recorded.tidprof.process.send_signal(signal.SIGINT)

    assert count(recorded.lines, lambda line: line.holds("first")) == 0
    assert count(recorded.lines) in about(0.5, recorded.rate)
    assert_share(recorded.lines, lambda x: not x.cut and x.holds("main", "second"), 0.98, 150)
    assert "is not sampled, as was asked" in recorded.tidprof.stderr


def test_cpus_that_are_not_there_are_refused():
    absent = run_tidprof("record", "-p", os.getpid(), "--cpus", "8000-8001", "-o", "-")
    misspelt = run_tidprof("record", "-p", os.getpid(), "--cpus", "3-1", "-o", "-")

    assert (absent.status, misspelt.status) == (1, 2)
    assert "8000-8001, is online" in absent.stderr
    assert 'like "0-3,8"' in misspelt.stderr
