"""`cpu_budget`, against the agent's and the workload's own clocks."""

import math
import sys
import time
from pathlib import Path

import pytest

import tidprof
from tests.live.named_threads import command
from tests.live.recording import count
from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.service.workers import Worker
from tests.live.workloads import build
from tidprof.formats.pprof import reader as pprof_reader

RATE = "tidprof_sampling_frequency_hertz"
FUNCTIONS = "tidprof_function_cpu_seconds_total"
ACCOUNTED, SAMPLED = "tidprof_target_cpu_seconds_total", "tidprof_code_cpu_seconds_total"
FREQUENCY = 4999
STORMS = {
    "threads": [
        sys.executable,
        "-c",
        "import threading\nwhile True: thread = threading.Thread(); thread.start(); thread.join()",
    ],
    "programs": ["sh", "-c", "while :; do /bin/true; done"],
}


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9


def thinning(samples=1, waits=1, thread_changes=1):
    """Starts an agent whose draws are fixed, so that the bounds on its totals are known."""
    program = (
        "import sys; from tidprof.service.cpu_budget import CpuBudget;"
        "from tidprof.kernel.thinning import ByKind;"
        f"draws = ByKind({samples}, {waits}, {thread_changes});"
        "CpuBudget.review = lambda self, *_: setattr(self, 'keeps_one_in', draws);"
        "from tidprof.cli.main import main; del sys.argv[1:4]; sys.exit(main())"
    )
    return sys.executable, "-c", program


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


@pytest.mark.tier("rest")
def test_thinned_waits_keep_their_time_and_their_stacks():
    """A thousand threads sleep for two to three seconds at a time, across the sweeps."""
    one_in, threads, seconds = 8, 1000, 6
    with Running(build("churn.c"), "crowd", threads) as crowd:
        crowd.await_line("ready")
        with serving(
            "-p", crowd.pid, "--waits", prefix=thinning(samples=one_in, waits=one_in)
        ) as served:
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


@pytest.mark.parametrize("storm", STORMS)
def test_the_budget_holds_while_threads_or_programs_are_started_without_pause(tmp_path, storm):
    config = tmp_path / "tidprof.toml"
    with Running(*STORMS[storm]) as workload:
        config.write_text(f'cpu_budget = "3%"\n[targets.a]\npid = {workload.pid}\nchildren = true')
        with serving("--config", config) as served:
            served.scrape_until(lambda scrape: 0 < scrape.total(RATE) < 99)
            time.sleep(3)  # the first sight of the program is paid for over a longer time
            began, used_before = time.monotonic(), cpu_seconds(served.pid)
            time.sleep(6)
            used, elapsed = cpu_seconds(served.pid) - used_before, time.monotonic() - began

    # The budget, and the savings of ten seconds. Without one, these take 10% to 80% of a core.
    assert used < 0.03 * (elapsed + 10)


def thinned_scrape(tmp_path, workload_command, patterns):
    """With one thread in four, and what the workload says that it used."""
    config = tmp_path / "tidprof.toml"
    with Running(*workload_command) as workload:
        workload.await_line("ready")
        config.write_text(
            "".join(
                f'[targets.{name}]\npid = {workload.pid}\nthread = "{pattern}"\n'
                for name, pattern in patterns.items()
            )
        )
        with serving("--config", config, "-F", 999, prefix=thinning(thread_changes=4)) as served:
            workload.send()
            truth = workload.await_json()
            time.sleep(0.5)
            return served.scrape(), truth


def margin_of_one_in_four(seconds):
    """Each draw decides about a millisecond or so, and sampling adds as much noise again."""
    return 5.5 * math.sqrt(seconds * 0.002 * 4)


@pytest.mark.tier("rest")
def test_thinned_births_and_renames_give_each_name_its_true_time(tmp_path):
    patterns = {"new": "new-in", "old": "old-in"}
    scrape, truth = thinned_scrape(tmp_path, [build("turnover.c"), 8], patterns)

    for target, used in truth.items():
        for metric in (ACCOUNTED, SAMPLED):
            found = scrape.total(metric, target=target)
            assert found == pytest.approx(used, abs=margin_of_one_in_four(used)), (target, metric)
    assert scrape.total("tidprof_samples_total", target="new") < truth["new"] * 999 / 2


@pytest.mark.tier("rest")
def test_the_threads_that_are_followed_have_their_full_names(tmp_path):
    workload, pattern = command("python-3.11", "requests", 8), "kafka-consumer-orders-*"
    scrape, truth = thinned_scrape(tmp_path, workload, {"orders": pattern})

    for metric in (ACCOUNTED, SAMPLED):
        found = scrape.total(metric, target="orders")
        assert found == pytest.approx(truth["used"], abs=margin_of_one_in_four(truth["used"]))
    assert set(scrape.by("thread", "tidprof_thread_cpu_seconds_total")) == {pattern}
