"""Threads are chosen and shown by the names that their runtimes have for them."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.live.named_threads import command
from tests.live.recording import count, record_workload, recording
from tests.live.running import Running, run_tidprof
from tests.live.sampled_time import about, near
from tests.live.service.serving import serving
from tests.live.tools import in_the_full_tier, needing
from tidprof.formats.labels import UNCERTAIN_LABEL

RATE = 999
ORDERS = "kafka-consumer-orders-*"
ORDERS_THREADS = {"kafka-consumer-orders-1", "kafka-consumer-orders-größe-函数"}
JVM, PYTHON, NODE = "jdk-17", "python-3.11", "static-node-20"
OTHER_VERSIONS = [
    *(needing(f"jdk-{version}") for version in (8, 11, 21, 25)),
    *(needing(f"python-3.{minor}") for minor in (8, 9, 10, 12, 13, 14, 15)),
    *(needing(f"node-{version}") for version in (22, 24, 26)),
]
# Each lays out references or arrays in another way.
HEAPS = [
    in_the_full_tier("jdk-17 -XX:+UseZGC"),
    in_the_full_tier("jdk-17 -XX:+UseShenandoahGC"),
    in_the_full_tier("jdk-17 -XX:-UseCompressedOops -XX:-UseCompressedClassPointers"),
    in_the_full_tier("jdk-17 -XX:-CompactStrings -XX:HeapBaseMinAddress=64g -XX:+UseParallelGC"),
    needing("jdk-21", "jdk-21 -XX:+UseZGC"),
    needing("jdk-21", "jdk-21 -XX:+UseZGC -XX:+ZGenerational"),
    needing("jdk-21", "jdk-21 -XX:-UseCompressedClassPointers"),
    needing("jdk-25", "jdk-25 -XX:+UseZGC -XX:+UseCompactObjectHeaders"),
    needing("jdk-25", "jdk-25 -XX:-UseCompressedClassPointers"),
]


def runs(function):
    return lambda line: any(function in frame.partition("(")[0] for frame in line.frames)


def names_in(recorded):
    return {entry["thread"] for entry in recorded.summary["threads"]}


def total(recorded, key, prefix="kafka-consumer-orders-"):
    return sum(t[key] for t in recorded.summary["threads"] if t["thread"].startswith(prefix))


@pytest.mark.parametrize("runtime", [JVM, PYTHON, NODE, *OTHER_VERSIONS, *HEAPS])
def test_only_the_threads_whose_whole_names_match(runtime):
    options = "--thread", ORDERS, "--thread", "pool-1-thread-1"
    recorded = record_workload(command(runtime, "steady", 1.5), *options, rate=RATE)

    assert names_in(recorded) == {*ORDERS_THREADS, "pool-1-thread-1"}
    assert count(recorded.lines, runs("payments")) == 0
    assert total(recorded, "samples") in about(recorded.truth["used"], RATE), recorded.summary
    # After its last look at its clock, each worker of node's takes some milliseconds to end.
    ending = 0.015 * ("node" in runtime)
    accounted = total(recorded, "accounted_cpu_seconds")
    assert 0.98 * recorded.truth["used"] < accounted < 1.02 * recorded.truth["used"] + ending
    assert "ambiguous" not in recorded.tidprof.stderr


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_threads_that_are_first_looked_at_while_the_collector_moves_their_names(mode):
    seconds, options = 1.5, ("--thread", ORDERS, "--mode", mode)
    with Running(*command("jdk-17 -XX:+UseZGC", "steady", seconds)) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, *options, rate=2 * RATE) as recorded:
            recorded.tidprof.process.send_signal(signal.SIGSTOP)
            workload.send()
            time.sleep(seconds / 4 + 0.01)  # just into the workload's first full collection
            recorded.tidprof.process.send_signal(signal.SIGCONT)
            used = workload.await_json()["used"]

    assert names_in(recorded) == ORDERS_THREADS
    assert count(recorded.lines, runs("payments")) == 0
    assert total(recorded, "sampled_cpu_seconds") in near(used, recorded.rate), recorded.summary
    assert total(recorded, "accounted_cpu_seconds") == pytest.approx(used, rel=0.02)
    if mode == "wall":
        assert used + total(recorded, "off_cpu_seconds") > 0.95 * len(ORDERS_THREADS) * seconds


@pytest.mark.parametrize(
    ("runtime", "main"), [(JVM, "main"), (PYTHON, "MainThread"), (NODE, "MainThread")]
)
def test_exclusion_and_the_main_thread(runtime, main):
    options = "--exclude-thread", "kafka-consumer-payments-*", "--exclude-thread", "*-12"
    recorded = record_workload(command(runtime, "steady", 0.5), *options)

    names = names_in(recorded)
    assert names >= {*ORDERS_THREADS, "pool-1-thread-1", main}
    assert {name for name in names if name.startswith(("kafka", "pool"))} <= {
        *ORDERS_THREADS,
        "pool-1-thread-1",
    }
    assert runtime != NODE or "WorkerThread" in names
    tids = [entry["tid"] for entry in recorded.summary["threads"] if entry["thread"] in names]
    assert len(tids) == len(set(tids)) or runtime == JVM  # whose main thread is renamed at the end


@pytest.mark.parametrize("runtime", [JVM, PYTHON, needing("jdk-25"), needing("python-3.15")])
def test_threads_that_live_fifty_milliseconds(runtime):
    recorded = record_workload(command(runtime, "brief", 8), "--thread", ORDERS, rate=RATE)

    kept, used = count(recorded.lines), recorded.truth["used"]
    undecided = recorded.summary["problems"].get("undecided_sample", 0)
    assert all(name.startswith(ORDERS[:-1]) for name in names_in(recorded))
    assert count(recorded.lines, runs("payments")) == 0
    assert len(names_in(recorded)) >= 0.95 * 80
    assert kept >= 0.95 * (kept + undecided)
    assert kept + undecided >= about(used, RATE).lowest
    assert undecided or total(recorded, "accounted_cpu_seconds") == pytest.approx(used, rel=0.02)


@pytest.mark.parametrize("runtime", [JVM, PYTHON, needing("python-3.15")])
def test_a_rename_by_another_thread_takes_effect_within_a_second(runtime):
    recorded = record_workload(command(runtime, "renamed", 0.6), "--thread", ORDERS, rate=RATE)

    assert names_in(recorded) == {"kafka-consumer-orders-1"}
    assert count(recorded.lines, runs("payments")) == 0
    assert count(recorded.lines, runs("orders")) in about(recorded.truth["used"], RATE)


def test_a_numbered_thread_that_names_itself_is_shown_by_the_name_that_chose_it():
    recorded = record_workload(command(PYTHON, "numbered", 1), "--thread", "io-worker", rate=RATE)
    assert names_in(recorded) == {"io-worker"}


def test_the_kernels_name_matches_too_where_it_is_another():
    recorded = record_workload(command(PYTHON, "steady", 0.5), "--thread", "python3")
    assert names_in(recorded) >= {*ORDERS_THREADS, "pool-1-thread-12"}


@pytest.mark.parametrize("runtime", [JVM, PYTHON, NODE])
def test_a_launched_command(runtime):
    with recording("--thread", ORDERS, "--", *command(runtime, "steady", 1)) as recorded:
        recorded.tidprof.await_line("ready")
        recorded.tidprof.send()
        used = recorded.tidprof.await_json()["used"]

    assert names_in(recorded) == ORDERS_THREADS
    assert count(recorded.lines) in about(used, recorded.rate)


def test_the_brief_threads_of_a_forked_child():
    recorded = record_workload(command(PYTHON, "forked", 2), "--children")

    threads = recorded.summary["threads"]
    (child,) = {entry["pid"] for entry in threads if entry["thread"].startswith("kafka")}
    own = [entry for entry in threads if entry["pid"] == child]
    assert sum(entry["thread"].startswith("kafka") for entry in own) >= 0.95 * 40
    assert [entry["thread"] for entry in own if entry["main"]] == ["MainThread"]
    assert {entry["subject"] for entry in own} == {"named.py"}


@pytest.mark.parametrize("runtime", [JVM, PYTHON])
def test_a_runtime_in_a_pid_namespace(runtime):
    contained = "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"
    options = "--children", "--thread", ORDERS
    recorded = record_workload([*contained, *command(runtime, "steady", 0.5)], *options)
    assert names_in(recorded) == ORDERS_THREADS


@pytest.mark.tier("rest")
def test_a_jvm_without_symbols(tmp_path):
    java, *arguments = command(JVM, "steady", 0.5)
    home = shutil.copytree(Path(java).parents[1], tmp_path / "jdk", ignore_dangling_symlinks=True)
    subprocess.run(["strip", home / "lib/server/libjvm.so"], check=True)
    recorded = record_workload([home / "bin/java", *arguments], "--thread", ORDERS)
    assert names_in(recorded) == ORDERS_THREADS


def test_waits_are_those_of_the_chosen_threads():
    with Running(*command(PYTHON, "deadlock", 0)) as workload:
        workload.send()
        workload.await_json()
        options = "--thread", "transfer-*", "--mode", "wall", "-d", 1
        with recording("-p", workload.pid, *options) as recorded:
            pass

    assert names_in(recorded) == {"transfer-from-savings", "transfer-from-current"}
    for entry in recorded.summary["threads"]:
        assert entry["off_cpu_seconds"] == pytest.approx(recorded.summary["duration_seconds"], 0.1)


@pytest.mark.parametrize("runtime", [JVM, PYTHON, NODE])
def test_threads_and_top(runtime):
    with Running(*command(runtime, "steady", 60)) as workload:
        workload.await_line("ready")
        workload.send()
        target = "-p", workload.pid, "--thread", "kafka-consumer-o*"
        top = run_tidprof("top", *target, "-n", 1)
        listing = run_tidprof("threads", *target, "--thread", "kafka-consumer-odd*", "-d", 0.1)

    assert {line.split()[-1] for line in listing.stdout.splitlines()[1:]} == ORDERS_THREADS
    assert "no thread matches 'kafka-consumer-odd*'" in listing.stderr
    assert "'kafka-consumer-payments-1'" in listing.stderr
    assert {word for word in top.stdout.split() if word.startswith("kafka")} == ORDERS_THREADS


def test_a_services_targets_labels_and_routes(tmp_path):
    config = tmp_path / "tidprof.toml"

    def configure(pattern):
        config.write_text(
            f'[targets.orders]\npid = {workload.pid}\nthread = "{pattern}"\n'
            f'[targets.pools]\npid = {workload.pid}\nthread = "pool-*"\n'
        )

    def threads(scrape, target):
        return set(scrape.by("thread", "tidprof_thread_cpu_seconds_total", target=target))

    with Running(*command(JVM, "steady", 120)) as workload:
        workload.await_line("ready")
        configure("kafka-consumer-orders-?")
        with serving("--config", config) as served:
            workload.send()
            first = served.scrape_until(
                lambda scrape: scrape.total("tidprof_samples_total", target="orders") > 30
            )
            of_one = served.folded("last=1m&thread=pool-1-thread-1&hide_native=1")
            configure("kafka-consumer-payments-1")
            served.reload()
            later = served.scrape_until(lambda scrape: len(threads(scrape, "orders")) > 1)
            workload.process.send_signal(signal.SIGKILL)

    assert threads(first, "orders") == {"kafka-consumer-orders-*"}
    assert threads(later, "orders") == {"kafka-consumer-orders-*", "kafka-consumer-payments-*"}
    assert threads(later, "pools") == {"pool-*-thread-*"}
    assert {line.thread for line in of_one} == {"pool-1-thread-1"}
    in_java = [line for line in of_one if runs("spin")(line)]
    frames = {frame for line in in_java for frame in line.frames} - {UNCERTAIN_LABEL}
    assert {frame[-4:] for frame in frames} == {"_[j]"}
