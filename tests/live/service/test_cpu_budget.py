"""`cpu_budget`, against the agent's and the workload's own clocks."""

import math
import sys
import time
from pathlib import Path

import pytest

import tidprof
from tests.live.recording import count
from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.service.workers import Worker
from tests.live.workloads import build
from tidprof.formats.pprof import reader as pprof_reader

RATE = "tidprof_sampling_frequency_hertz"
FUNCTIONS = "tidprof_function_cpu_seconds_total"
FREQUENCY = 4999


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9


def test_fewer_samples_are_kept_and_their_weights_give_the_true_times(tmp_path):
    """Stacks that never repeat spend the budget, and a second process has known times."""
    config = tmp_path / "tidprof.toml"
    with Running(build("varied.c"), 60) as costly, Worker() as known:
        costly.await_line("ready")
        targets = f"[targets.costly]\npid = {costly.pid}\n[targets.known]\npid = {known.pid}\n"
        config.write_text(f'cpu_budget = "2%"\n{targets}')
        with serving("--config", config, "-F", FREQUENCY) as served:
            served.scrape_until(lambda scrape: 0 < scrape.total(RATE) < FREQUENCY / 4)
            began, used_before = time.monotonic(), cpu_seconds(served.pid)
            for _ in range(4):
                known.do("first 1.5")
                known.do("second 0.5")
            used, elapsed = cpu_seconds(served.pid) - used_before, time.monotonic() - began
            time.sleep(1.5)
            scrape = served.scrape()
            (tmp_path / "known.pb.gz").write_bytes(
                served.get("/profile?format=pprof&target=known").body
            )
            folded = served.folded("target=known")
            config.write_text(targets)
            served.reload()
            served.scrape_until(lambda scrape: scrape.total(RATE) == FREQUENCY)

    # The budget, and the savings of ten seconds. Without one, this takes over a fifth of a core.
    assert used < 0.02 * (elapsed + 10)
    profile = tidprof.load(tmp_path / "known.pb.gz")
    weights = profile.stacks.values()
    assert 0 < sum(weight.samples for weight in weights) < 8 * FREQUENCY / 4
    assert any("Hz on average" in note for note in profile.notes)
    # Each kept sample adds the square of its weight to the variance, and none weighs more.
    heaviest = profile.period_ns / 1e9
    total = sum(weight.nanoseconds for weight in weights) / 1e9
    assert total == pytest.approx(8, abs=5.5 * math.sqrt(8 * heaviest))
    assert scrape.total(FUNCTIONS, target="known") == pytest.approx(total, rel=0.05)
    for function, seconds in (("first", 6), ("second", 2)):
        sampled = (
            count(folded, lambda line, name=function: line.holds(name))
            * profile.shortest_period_ns
            / 1e9
        )
        assert sampled == pytest.approx(seconds, abs=5.5 * math.sqrt(seconds * heaviest))


def test_thinned_waits_keep_their_time_and_their_stacks():
    """A thousand threads sleep for two to three seconds at a time, across the sweeps."""
    one_in, threads, seconds = 8, 1000, 6
    told = (
        "import sys; from tidprof.service.cpu_budget import CpuBudget;"
        f"CpuBudget.review = lambda self, *_: setattr(self, 'keeps_one_in', {one_in});"
        "from tidprof.cli.main import main; del sys.argv[1:4]; sys.exit(main())"
    )
    with Running(build("churn.c"), "crowd", threads) as crowd:
        crowd.await_line("ready")
        with serving("-p", crowd.pid, "--waits", prefix=(sys.executable, "-c", told)) as served:
            served.scrape_until(lambda scrape: scrape.total(RATE) == 99 / one_in)
            query = f"seconds={seconds}&mode=off-cpu&thread=stay-*&thin=0"
            answer = served.get(f"/debug/pprof/profile?{query}")

    stacks = pprof_reader.parse(answer.body).stacks
    assert len({thread for thread, _ in stacks}) < 0.8 * threads
    assert {stack.cut for _, stack in stacks} == {""}
    # A draw decides about no more than one sleep, of three seconds at most.
    margin = 5.5 * math.sqrt(threads * seconds * 3 * (one_in - 1))
    total = sum(weight.nanoseconds for weight in stacks.values()) / 1e9
    assert total == pytest.approx(threads * seconds, abs=margin)
