import pytest

from tidprof.kernel.records import ClockReading, Identity, ProcessKey
from tidprof.pipeline.accounting import Accounting
from tidprof.profile.model import Thread

IDENTITY = Identity(ProcessKey(0, 1, 0), Thread(1, 2, "process", "thread"), 1)
FINAL = ClockReading(100, IDENTITY, task=7, born=10, cpu_ns=50, runqueue_ns=0, is_final=True)


def counted(*drains):
    accounting = Accounting(1000)
    accounting.start(1, [])
    return sum(usage.cpu_ns for readings in drains for usage in accounting.take(readings))


@pytest.mark.parametrize(
    "other",
    [
        FINAL,
        FINAL._replace(time=90, cpu_ns=45, is_final=False),
        FINAL._replace(time=101, is_final=False),
    ],
)
def test_a_thread_counts_once_whatever_follows_its_final_reading(other):
    assert counted([FINAL], [other]) == counted([FINAL, other]) == 50


def test_a_new_thread_with_the_same_task_counts_from_its_birth():
    assert counted([FINAL], [FINAL._replace(time=300, born=200, cpu_ns=20)]) == 70
