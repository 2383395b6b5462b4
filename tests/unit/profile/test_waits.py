import io
import json

import pytest

from tests.unit.formats.examples import LIBC, MAIN, native, script, wait, waiting_profile
from tidprof.cli.terminal_report import print_report
from tidprof.formats import summary
from tidprof.formats.folded import reader as folded_reader
from tidprof.formats.folded import writer as folded
from tidprof.profile.advice import advise
from tidprof.profile.model import CodeKind, Module, Stack
from tidprof.profile.quality import quality_line, total_quality
from tidprof.profile.totals import function_totals
from tidprof.profile.waits import GIL_WAIT, self_index


def line_of(profile):
    return quality_line(profile, total_quality(profile))


def test_kinds_and_causes_are_no_functions():
    profile = waiting_profile()
    profile.add(MAIN, Stack((wait(),)), 10**9)
    profile.add(MAIN, Stack((native("burn"), GIL_WAIT, wait())), 10**9)
    for read_back in (profile, folded_reader.parse(folded.render(profile), folded_reader.Hints())):
        totals = {each.frame.function: each for each in function_totals(read_back)}
        assert not [name for name in totals if name.startswith("[")]
        assert totals["burn"].self_by_wait == {"[waiting for GIL]": 10**9}
        assert "of that, waiting for GIL 1.00 s" in [each.text for each in line_of(read_back)]


def test_a_wait_is_charged_to_the_code_that_waits():
    functions = function_totals(waiting_profile())
    assert {f.frame.function: f.self_ns // 10**6 for f in functions if f.self_ns} == {
        "take_job": 1500,
        "save": 300,
        "hash": 200,
    }


@pytest.mark.parametrize(
    ("frames", "charged"),
    [
        ([native("f"), native("eval")._replace(is_machinery=True), wait()], "f"),
        ([native("start", module=LIBC), native("poll", module=LIBC), wait()], "poll"),
        ([native("main"), script("nap", ""), native("time_sleep"), wait()], "nap"),
        ([native("main"), script("f", ""), native("query", module=Module("db")), wait()], "query"),
        ([native("main"), script("burn", ""), native("take_gil"), GIL_WAIT, wait()], "burn"),
    ],
)
def test_waits_without_ordinary_callers(frames, charged):
    assert frames[self_index(Stack(tuple(frames)))].function == charged


@pytest.mark.parametrize(
    ("entry", "charged"), [("asm_sysvec_apic_timer_interrupt", "inner"), ("entry_SYSCALL_64", "f")]
)
def test_a_preempted_thread_is_charged_where_it_stood(entry, charged):
    kernel = native(entry)._replace(kind=CodeKind.KERNEL)
    frames = native("f"), native("inner", module=LIBC), kernel, wait("[waiting for CPU]")
    assert frames[self_index(Stack(frames))].function == charged


@pytest.mark.parametrize(("mode", "on_cpu"), [("wall", 0.1), ("off-cpu", 0)])
def test_the_summary_keeps_cpu_time_apart(mode, on_cpu):
    total = json.loads(summary.render(waiting_profile(mode)))["total"]
    assert (total["sampled_cpu_seconds"], total["off_cpu_seconds"]) == (on_cpu, 1.9)
    assert list(total["wait_seconds"].values()) == [1.5, 0.3, 0.1]


def test_only_time_on_a_cpu_is_compared_with_the_kernels():
    waited = "waited 1.90 s (sleeping 1.50 s, uninterruptible 0.30 s, waiting for CPU 0.10 s)"
    on_cpu = "sampled 0.10 s on CPU of 0.10 s accounted by the kernel (100.0%)"
    whole = "100% of the time in whole stacks"
    assert line_of(waiting_profile())[:2] == [(waited, False), (on_cpu, False)]
    assert line_of(waiting_profile("off-cpu"))[:2] == [(waited, False), (whole, False)]


def test_one_long_cut_wait_is_a_poor_result():
    profile = waiting_profile()
    profile.add(MAIN, Stack((wait(),), cut="too_deep"), 2 * 10**9)
    assert ("50.0% of the time in whole stacks (cut: too_deep 1)", True) in line_of(profile)


def test_few_samples_of_waits_need_no_advice():
    assert advise(waiting_profile()) == []


def test_folded_weighs_in_microseconds():
    line = b"app;worker;main;take_job;pthread_cond_wait;schedule_[k];[sleeping] 1500000\n"
    assert line in folded.render(waiting_profile())


def test_the_terminal_shows_each_kind_of_wait():
    file = io.StringIO()
    print_report(waiting_profile(), file)
    lines = [" ".join(line.split()) for line in file.getvalue().splitlines()]
    assert "share on CPU sleeping uninterr. run queue thread" in lines
    assert "25.0% 0.10 s 0.00 s 0.30 s 0.10 s main (app, tid 100)" in lines
    assert "10.0% 10.0% app hash waiting for CPU 50%, on CPU 50%" in lines
