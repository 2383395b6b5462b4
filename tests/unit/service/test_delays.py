import os
import struct
import time

from pyroute2.netlink.taskstats import TStatsBase

from tidprof.kernel.records import Identity, ProcessKey
from tidprof.kernel.taskstats import Delays, parse_delays
from tidprof.process import procfs
from tidprof.profile.model import Thread
from tidprof.service.config.settings import parse_config
from tidprof.service.metrics.delays import DelayPoller
from tidprof.service.metrics.totals import Totals


def block_io_after(readings, start_ns):
    totals = Totals()
    totals.configure(parse_config(b"[targets.a]\npid = 1", "", 99))
    answers = iter(readings)
    poller = DelayPoller(totals, lambda _: Delays(0, next(answers), 0, 0)._asdict())
    poller.poll()
    key = ProcessKey(start_ns, os.getpid(), 0)
    totals.threads = {"a": [Identity(key, Thread(key.pid, key.pid, "p", "t"), 1)] * 2}
    for _ in readings:
        poller.poll()
    return totals.by_target["a"].delays.show().get(("p", "block_io"))


def test_delays_count_from_the_start_of_watching_and_never_dip(monkeypatch):
    started = procfs.read_stat(os.getpid()).start_ticks * 10**9 // procfs.TICKS_PER_SECOND
    assert block_io_after([100, 130, 110, 135], started) == 35
    assert block_io_after([100, 130], started - 10**9) is None  # the id has been reused
    monkeypatch.setattr(time, "clock_gettime_ns", lambda _: started - 1)
    assert block_io_after([100, 130], started) == 130


def test_version_15_is_read_where_pyroute2_reads_it():
    fields = TStatsBase.tstats_v15.fields
    known = {f"{n}_delay_total": i for i, n in enumerate(("cpu", "blkio", "swapin", "freepages"))}
    known |= {"version": 15, "ac_comm": b""}
    values = [known.get(name, 9) for name, code in fields if "x" not in code]
    packed = struct.pack("".join(code for _, code in fields), *values)
    assert parse_delays(packed) == Delays(0, 1, 2, 3)
