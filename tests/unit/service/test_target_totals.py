from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.service.batches import PERIOD, POOL, sample, usage
from tidprof.profile.model import ContainerName, Thread
from tidprof.service.config.settings import MetricSettings
from tidprof.service.metrics.series import OTHER
from tidprof.service.metrics.target_totals import TargetTotals
from tidprof.service.names import Naming, ThreadFilter

NAMES = st.sampled_from([*"abcdef", OTHER])
STEPS = st.one_of(
    st.tuples(NAMES, NAMES, st.integers(1, 10**9)), st.sampled_from(["review", "scrape"])
)


@given(st.lists(STEPS, max_size=80))
def test_a_scraper_sees_few_series_that_only_rise_and_add_up(steps):
    target_totals = TargetTotals(MetricSettings(max_processes=2, max_threads=3, expire_after_ns=10))
    last, truth = Counter(), 0
    for now, step in enumerate([*steps, "scrape"]):
        if step == "review":
            target_totals.review(now)
        elif step == "scrape":
            shown = target_totals.cpu.show()
            assert len(shown) <= 3 + 2 + 1
            assert all(value >= last[key] for key, value in shown.items())
            last |= Counter(shown)
            assert last.total() == truth == target_totals.total_cpu
        else:
            target_totals.add_usage([usage(step[2], thread=step[1], process=step[0])], now)
            truth += step[2]


@given(st.lists(st.one_of(st.tuples(NAMES, STEPS), st.tuples(st.none(), STEPS)), max_size=80))
def test_pods_that_come_and_go_keep_the_series_few_and_the_sum_right(steps):
    settings = MetricSettings(max_processes=2, max_threads=3, max_functions=2, expire_after_ns=10)
    target_totals = TargetTotals(settings, by_container=True)
    last_cpu, last_functions, cpu, sampled = Counter(), Counter(), 0, 0
    for now, (pod, step) in enumerate([*steps, (None, "scrape")]):
        if step == "review":
            target_totals.review(now)
        elif step == "scrape":
            for counters, last, truth in (
                (target_totals.cpu, last_cpu, cpu),
                (target_totals.functions, last_functions, sampled),
            ):
                shown = counters.show()
                assert len({key[2:] for key in shown}) <= 2 + 2
                assert len(shown) <= 3 + 2 + 2 + 2
                assert all(value >= last[key] for key, value in shown.items())
                last |= Counter(shown)
                assert last.total() == truth
        else:
            used, taken = usage(step[2], step[1], step[0]), sample(function=step[1])
            name = ContainerName("shop", pod, "app") if pod else ContainerName()
            thread = used.thread.in_container(name)
            target_totals.add_usage([used._replace(thread=thread)], now)
            target_totals.add_samples(POOL, [taken._replace(thread=thread)], now)
            cpu, sampled = cpu + step[2], sampled + PERIOD


def test_a_late_hot_function_displaces_the_coldest_and_passing_ones_do_not():
    target_totals = TargetTotals(MetricSettings(max_functions=2))
    target_totals.add_samples(POOL, [sample(function="cold")], 0)
    for now in range(40):
        passing = [sample(function=f"once{now}")] * 20
        late = [sample(function="late")] * 10 * (now >= 30)
        target_totals.add_samples(POOL, [sample(function="hot")] * 100 + passing + late, now)
        target_totals.review(now)
        if now == 29:
            assert {name for name, _ in target_totals.functions.labels()} == {"hot", "cold", OTHER}
    shown = target_totals.functions.show()
    assert {name for name, _ in shown} == {"hot", "late", OTHER}
    assert sum(shown.values()) == target_totals.code.total()


def test_an_idle_series_expires_and_goes_on_from_where_it_was():
    target_totals = TargetTotals(MetricSettings(expire_after_ns=10))
    target_totals.add_usage([usage(5)], 0)
    assert target_totals.cpu.show() == {("p", "t"): 5}
    target_totals.review(11)
    assert target_totals.cpu.show() == target_totals.samples.show() == {}
    target_totals.add_usage([usage(1)], 12)
    assert target_totals.cpu.show() == {("p", "t"): 6}


def test_unnamed_code_is_one_series_for_each_module():
    target_totals = TargetTotals(MetricSettings())
    target_totals.add_samples(
        POOL, [sample(function=f"[m+0x{n}]", named=False) for n in range(3)], 0
    )
    assert target_totals.functions.show() == {(OTHER, OTHER): 0, ("[unknown]", "m"): 3 * PERIOD}


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("worker-12", "worker-*"),
        ("pool-1-thread-3", "pool-*-thread-*"),
        ("GC Thread#0", "GC Thread#*"),
        ("bgworker7", "bgworker*"),
        ("4711", "*"),
        ("http-nio-8080-exec-17", "http-nio-*-exec-*"),
        ("ThreadPoolExecutor-0_3", "ThreadPoolExecutor-*_*"),
        ("Thread-7 (serve)", "Thread-* (serve)"),
        ("grpc_global_timeout", "grpc_global_timeout"),
        ("n" * 500, "n" * 256),
        ("C2 CompilerThre", "C2 CompilerThre"),
        ("h2-1st", "h2-1st"),
        ("bad\\x80", "bad\\x80"),
        ("python3.11", "python3.11"),
        ("", "[no name]"),
        ("grpc_global_tim", "grpc"),
        ("io[3]", "io"),
    ],
)
def test_thread_labels(name, label):
    naming = Naming(rules=(("grpc_global_timer", "grpc"), ("io[?]", "io")))
    assert naming.thread_label(Thread(1, 2, "python3.11", name)) == label


def test_a_request_names_threads_by_glob_or_by_label():
    naming = Naming(rules=(("a?", "group"),))
    threads = [Thread(1, 1, "p", name) for name in ("a1", "worker-1", "worker", "group")]
    for globs, wanted in ((("group",), ["a1", "group"]), (("worker-*",), ["worker-1"])):
        assert [t.name for t in threads if ThreadFilter(globs, naming).accepts(t)] == wanted
    assert Naming(fold_numbers=False).thread_label(threads[1]) == "worker-1"
