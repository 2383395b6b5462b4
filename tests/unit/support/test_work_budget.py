import pytest

from tidprof.support.work_budget import WorkBudget


def allowed_starts(budget, work, every, until):
    starts = []
    for now in range(0, until, every):
        if budget.earn_until(now):
            starts.append(now)
        budget.spend(work)
    return starts


def test_work_within_its_share_is_always_allowed():
    assert len(allowed_starts(WorkBudget(0.1, 100), work=9, every=100, until=100_000)) == 1000


def test_constant_work_is_allowed_for_one_burst():
    starts = allowed_starts(WorkBudget(0.1, 100), work=1, every=1, until=10_000)
    assert starts == list(range(len(starts)))
    assert len(starts) == pytest.approx(100 / 0.9, abs=1)


def test_a_long_debt_is_forgiven():
    budget = WorkBudget(0.125, 100)
    assert not budget.spend(50_000)
    assert not budget.earn_until(799)
    assert budget.earn_until(800)
