"""If the kernel does not report that a thread is freed, its time up to its exit still counts."""

import contextlib

from tests.live.running import Running
from tests.live.workloads import build
from tidprof.kernel import sampler
from tidprof.pipeline.recording import Recording
from tidprof.pipeline.startup import open_pipeline
from tidprof.targets.target import Target, find_process


def test_threads_whose_addresses_pass_to_other_threads(monkeypatch):
    monkeypatch.delitem(sampler._HOOKS, "on_free")
    with (
        contextlib.closing(open_pipeline(99)) as pipeline,
        Running(build("churn.c"), "crowd", 0) as workload,
        Running(build("churn.c"), "crowd", 0) as bystander,
    ):
        workload.await_line("ready")
        recording = Recording(pipeline, Target(processes=(find_process(workload.pid),)))
        bystander.send()
        workload.send()
        while recording.seconds < 2:
            recording.collect(0.001)
        workload.send()
        truth = workload.await_json()
        unfreed = len(pipeline.sampler.unfreed_threads())
        profile = recording.finish()

    brief = [ns for thread, ns in profile.accounted_ns.items() if thread.name.startswith("task-")]
    assert len(brief) == truth["laps"] > 4 * unfreed
    assert min(brief) >= 2e6
    assert sum(brief) / 1e9 < truth["used"]
    assert not profile.problems
