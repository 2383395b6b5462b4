import random
from collections import Counter

import pytest

from tidprof.kernel.abi import WaitKind
from tidprof.kernel.records import Identity, ProcessKey, WaitReport
from tidprof.pipeline.batch import Sample
from tidprof.pipeline.waits import Waits
from tidprof.profile.model import CodeKind, Frame, Module, Stack, Thread

THREAD = Thread(1, 2, "process", "thread")
IDENTITY = Identity(ProcessKey(0, 1, 0), THREAD, 1)
SLEEP = WaitReport(0, IDENTITY, 0, 0, 0, 77, 1, WaitKind.SLEEPING, 1, 0, True)


def capture(time, function):
    return Sample(time, 0, 1, THREAD, Stack((Frame(function, CodeKind.NATIVE, Module("m")),)))


def weights(waits, until=10**15):
    totals = Counter()
    for sample in waits.take(until):
        totals[sample.stack.cut, *(frame.function for frame in sample.stack.frames)] += (
            sample.weight
        )
    return totals


def test_a_wait_reported_in_parts_counts_once():
    waits, wait = Waits(), SLEEP._replace(since=100, captured_at=100)
    reports = [wait._replace(time=400, is_final=False), wait._replace(time=1000, ready_at=900)]
    waits.add([capture(100, "read")], reports)

    assert weights(waits) == {
        ("", "read", "[sleeping]"): 800,
        ("", "read", "[waiting for CPU]"): 100,
    }


def test_a_wait_is_held_until_its_stack_has_been_named():
    waits = Waits()
    waits.add([], [SLEEP._replace(since=100, captured_at=100, time=200)])
    waits.note_sweep(300, 310)
    assert (weights(waits, until=99), waits.complete_until) == ({}, 0)

    waits.add([capture(100, "read")], [])
    assert (weights(waits), waits.complete_until) == ({("", "read", "[sleeping]"): 100}, 300)


def test_a_sweep_is_not_complete_before_its_own_reports_are_handed_out():
    waits = Waits()
    going_on = SLEEP._replace(since=100, captured_at=100, time=305, is_final=False)
    waits.add([capture(100, "read")], [going_on])
    waits.note_sweep(300, 310)

    assert (weights(waits, until=302), waits.complete_until) == ({}, 0)
    assert (weights(waits, until=310).total(), waits.complete_until) == (205, 300)


def test_a_wait_at_an_unknown_site_is_cut_not_guessed():
    waits = Waits()
    waits.add([], [SLEEP._replace(since=1, time=6, rarity=0, weight=1000)])

    assert weights(waits) == {("wait_not_captured", "[sleeping]"): 1000}


def test_waits_with_no_stack_are_shared_out_by_time_not_by_count():
    random.seed(1)
    waits = Waits()
    for lap in range(4000):
        function, length = ("long", 900) if lap % 4 == 0 else ("short", 100)
        since = 1 + lap * 10**7
        chosen = SLEEP._replace(since=since, captured_at=since, time=since + length, rarity=50)
        passed_over = SLEEP._replace(since=since + 1000, time=since + 1001, rarity=0, weight=1)
        waits.add([capture(since, function)], [chosen, passed_over])

    assert weights(waits)["", "long", "[sleeping]"] / 4000 == pytest.approx(0.75, abs=0.15)
