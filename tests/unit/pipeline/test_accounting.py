import pytest

from tidprof.kernel.records import ClockReading, Identity, ProcessKey, Times
from tidprof.pipeline.accounting import Accounting
from tidprof.profile.model import Thread

IDENTITY = Identity(ProcessKey(0, 1, 0), Thread(1, 2, "process", "thread"), 1)
FINAL = ClockReading(100, IDENTITY, task=7, born=10, times=Times(50), is_final=True)


def counted(*drains):
    accounting = Accounting(1000)
    accounting.start(1, [])
    return sum(usage.cpu_ns for readings in drains for usage in accounting.take(readings))


@pytest.mark.parametrize(
    "other",
    [
        FINAL,
        FINAL._replace(time=90, times=Times(45), is_final=False),
        FINAL._replace(time=101, is_final=False),
    ],
)
def test_a_thread_counts_once_whatever_follows_its_final_reading(other):
    assert counted([FINAL], [other]) == counted([FINAL, other]) == 50


def test_a_new_thread_with_the_same_task_counts_from_its_birth():
    assert counted([FINAL], [FINAL._replace(time=300, born=200, times=Times(20))]) == 70


def test_a_reading_weighs_only_the_time_since_the_last_that_was_sent_or_left_out():
    weighted = FINAL._replace(skipped=Times(20), stands_for=8)
    earlier, later = (FINAL._replace(time=50, times=Times(ns), is_final=False) for ns in (5, 40))

    assert counted([weighted]) == 8 * 30
    assert counted([earlier], [weighted]) == 5 + 8 * 30
    assert counted([later], [weighted]) == 40 + 8 * 10
