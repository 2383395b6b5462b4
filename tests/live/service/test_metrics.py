"""/metrics, against the workloads' own clocks."""

import gzip
import os
import subprocess
import sys
import time

import pytest

from tests.live.chance import fewest_hits
from tests.live.running import Running
from tests.live.sampled_time import about
from tests.live.service.serving import Scrape, serving
from tests.live.service.workers import Worker
from tests.live.workloads import build
from tidprof.kernel.taskstats import Taskstats

CPU = "tidprof_thread_cpu_seconds_total"
SAMPLES = "tidprof_samples_total"
FUNCTIONS = "tidprof_function_cpu_seconds_total"


def scrape_after(scenario, seconds, *arguments):
    with Running(build("threads.c"), scenario, seconds) as workload:
        workload.await_line("ready")
        with serving("-p", workload.pid, "-F", 499, *arguments) as served:
            workload.send()
            used = workload.await_json()["used"]
            workload.finish()
            served.scrape_until(lambda scrape: not scrape.total("tidprof_target_threads"))
            time.sleep(0.5)  # the kernel frees the last threads a little later
            return served.scrape(), used


def test_pool_threads_fold_and_the_totals_agree():
    scrape, used = scrape_after("steady", 0.6, "--thread", "worker-*")
    assert scrape.by("thread", CPU) == {"worker-*": pytest.approx(used[0] + used[1], rel=0.02)}
    samples = int(scrape.total(SAMPLES, target="default", process="threads", thread="worker-*"))
    assert samples in about(used[0] + used[1], 499)
    assert scrape.total("tidprof_stacks_total") == samples
    assert scrape.total("tidprof_stacks_total", outcome="whole") >= fewest_hits(samples, 0.999)
    assert scrape.total(FUNCTIONS) == pytest.approx(samples / 499, rel=1e-4)
    assert scrape.total("tidprof_code_cpu_seconds_total") == pytest.approx(scrape.total(FUNCTIONS))
    assert scrape.total(FUNCTIONS, module="threads") * 499 > fewest_hits(samples, 0.8)
    assert scrape.by("reason", "tidprof_samples_lost_total") == {"ring_full": 0}


def test_threads_that_live_two_milliseconds_are_accounted():
    scrape, used = scrape_after("brief", 1.5)
    # Each has its creator's name for its first microseconds.
    assert scrape.total(CPU, thread="brief") == pytest.approx(used[0], rel=0.02)


def test_promtool_accepts_hostile_thread_names():
    scrape, _ = scrape_after("odd_names", 0.1)
    assert scrape.by("thread", SAMPLES).keys() >= {"a\"b';c", "</script><b>", "l1\\x0al2\\xff\\"}
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=scrape.text, capture_output=True, text=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_two_threads_on_one_cpu_wait_for_each_other():
    pinned = ("taskset", "-c", min(os.sched_getaffinity(0)))
    with (
        Worker(prefix=pinned) as one,
        Worker(prefix=pinned) as other,
        serving("-p", f"{one.pid},{other.pid}") as served,
    ):
        other.send("first 0.5")
        one.do("first 0.5")
        other.await_line("done")
        scrape = served.scrape_until(lambda scrape: scrape.total(CPU) >= 1)
        waited = sum(Taskstats().delays(each.pid).runqueue for each in (one, other)) / 1e9
    assert 0.8 < scrape.total("tidprof_thread_runqueue_seconds_total") <= waited
    assert scrape.total("tidprof_target_processes") == scrape.total("tidprof_target_threads") == 2


@pytest.mark.parametrize("may_ask", [True, False])
def test_taskstats_are_asked_where_the_kernel_accounts_delays(may_ask):
    # The switch is the whole host's, so the agent is told that it is on. The delays stay at 0.
    told = (
        "import sys; from tidprof.service.metrics import delays; from tidprof.cli.main import main;"
        "delays.kernel_accounts_delays = lambda: True; del sys.argv[1:4]; sys.exit(main())"
    )
    limit = () if may_ask else ("setpriv", "--bounding-set=-net_admin")
    delays, problems = "tidprof_delay_seconds_total", "tidprof_problems_total"
    with (
        Worker() as worker,
        serving("-p", worker.pid, prefix=(*limit, sys.executable, "-c", told)) as served,
    ):
        scrape = served.scrape_until(
            lambda scrape: scrape.select(delays) or scrape.select(problems)
        )
    kinds = {"block_io", "swap_in", "reclaim"} if may_ask else set()
    assert scrape.by("kind", delays, process="phases").keys() == kinds
    assert scrape.by("kind", problems) == ({} if may_ask else {"taskstats_unavailable": 1})


def test_openmetrics_gzip_and_the_agents_own_figures():
    with Worker() as worker, serving("-p", worker.pid) as served:
        headers = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}
        answer, scrape = served.get("/metrics", headers), served.scrape()
    assert answer.headers["Content-Type"].startswith("application/openmetrics-text")
    assert gzip.decompress(answer.body).endswith(b"# EOF\n")
    assert scrape.total("tidprof_bpf_map_entries", map="chosen_processes") == 1
    assert scrape.total("tidprof_bpf_map_max_entries", map="chosen_processes") > 1
    assert scrape.total("process_cpu_seconds_total") > 0
    assert scrape.total("tidprof_build_info") == 1


def test_a_function_that_turns_hot_late_gets_a_series(tmp_path):
    (config := tmp_path / "tidprof.toml").write_text("[metrics]\nmax_functions = 1\n")
    with Worker() as worker, serving("--config", config, "-p", worker.pid) as served:
        worker.do("first 0.5")
        worker.send("second 600")
        scrape = served.scrape_until(lambda scrape: scrape.total(FUNCTIONS, function="second"))
    assert scrape.by("function", FUNCTIONS).keys() == {"second", "[other]"}


def test_a_crowd_with_endless_names_has_few_series_that_never_go_down():
    with Running(build("churn.c"), "crowd", 3000) as workload:
        workload.await_line("ready")
        clock = ~workload.pid << 3 | 2
        with serving("-p", workload.pid, prefix=("prlimit", "--nofile=256")) as served:
            last, increase, before = {}, 0, time.clock_gettime(clock)

            def take(scrape: Scrape):
                nonlocal increase
                assert len(scrape.samples) < 2000
                for sample in scrape.samples:
                    if sample.name.endswith("_total"):
                        key = sample.name, *sorted(sample.labels.items())
                        assert sample.value >= last.get(key, 0), key
                        increase += sample.value - last.get(key, 0) if sample.name == CPU else 0
                        last[key] = sample.value
                return scrape

            workload.send()
            served.scrape_until(lambda scrape: take(scrape).total(CPU, thread="[other]") > 2)
            workload.send()
            workload.await_json()
            time.sleep(0.5)
            scrape = take(served.scrape())
            used = time.clock_gettime(clock) - before
    assert scrape.total("tidprof_target_threads") == 3001
    assert increase == pytest.approx(scrape.total("tidprof_target_cpu_seconds_total"))
    assert increase == pytest.approx(used, rel=0.02)
    assert not scrape.by("kind", "tidprof_problems_total")
