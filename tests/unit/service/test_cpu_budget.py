"""The controller, against a simulated agent whose cost is known."""

import random

import pytest

from tidprof.kernel.thinning import KEEP_ALL, ByKind
from tidprof.service.cpu_budget import CpuBudget

SECOND = 1_000_000_000
IDLE_SHARE, THREAD_SECONDS = 0.002, 300e-6


class Agent:
    def __init__(self, share):
        self.budget, self.random = CpuBudget(), random.Random(1)
        self.budget.set_share(share)
        self.now, self.used, self.stacks, self.records = SECOND, 0, 0, (0, 0, 0)
        self.budget.review(self.now, 0, ByKind())  # the budget counts from the end of the start

    def run(
        self, seconds, ticks_a_second, sample_seconds, other_work=IDLE_SHARE, threads=0, waits=0
    ):
        """The share of a core that it used."""
        before = self.used
        for _ in range(4 * seconds):
            samples = ticks_a_second / 4 / self.budget.keeps_one_in.samples
            cost = other_work / 4 + samples * sample_seconds * self.random.uniform(0.5, 1.5)
            cost += threads / 4 / self.budget.keeps_one_in.thread_changes * THREAD_SECONDS
            cost += waits / 4 / self.budget.keeps_one_in.waits * sample_seconds
            rates = zip(self.records, (ticks_a_second, waits, threads), strict=True)
            self.records = [total + rate / 4 for total, rate in rates]
            self.now += SECOND // 4
            self.used += int(min(cost, 0.25) * SECOND)
            self.stacks += samples
            self.budget.review(self.now, self.used, ByKind(*map(round, self.records)))
        return (self.used - before) / SECOND / seconds


@pytest.mark.parametrize("share", [0.005, 0.02, 0.2])
@pytest.mark.parametrize("ticks_a_second", [2000, 25_000, 250_000])
def test_a_costly_workload_stays_within_the_budget_and_uses_most_of_it(share, ticks_a_second):
    agent = Agent(share)
    assert agent.run(300, ticks_a_second, 200e-6) <= share * (300 + 10) / 300
    assert 0.5 * share < agent.run(120, ticks_a_second, 200e-6) <= share * 1.05
    assert not agent.budget.is_out_of_reach


@pytest.mark.parametrize("threads", [200, 5000, 300_000])
def test_so_does_one_that_keeps_starting_threads(threads):
    agent = Agent(0.02)
    assert agent.run(300, 19, 100e-6, threads=threads) <= 0.02 * (300 + 10) / 300
    assert 0.01 < agent.run(120, 19, 100e-6, threads=threads) <= 0.02 * 1.05
    assert not agent.budget.is_out_of_reach


def test_a_storm_is_thinned_within_a_second():
    agent = Agent(0.02)
    agent.run(30, 99, 100e-6)
    agent.run(1, 99, 100e-6, threads=5000)
    assert agent.run(2, 99, 100e-6, threads=5000) < 0.02


def test_a_few_threads_a_second_are_all_followed_however_tight_the_budget():
    agent = Agent(0.01)
    agent.run(60, 25_000, 100e-6, threads=10)
    assert agent.budget.keeps_one_in.samples > 100
    assert agent.budget.keeps_one_in.thread_changes == 1


def test_a_flood_of_waits_leaves_a_sample_a_second():
    agent = Agent(0.005)
    assert agent.run(300, 99, 100e-6, waits=50_000) <= 0.005 * (300 + 10) / 300
    assert agent.budget.keeps_one_in.waits > 1000
    assert agent.budget.keeps_one_in.samples <= 99


def test_a_cheap_workload_keeps_every_sample():
    agent = Agent(0.02)
    agent.run(60, 99, 100e-6)
    assert (agent.budget.keeps_one_in, agent.budget.is_tight) == (KEEP_ALL, False)


def test_the_full_rate_returns_after_a_costly_spell():
    agent = Agent(0.02)
    agent.run(60, 25_000, 100e-6)
    assert agent.budget.keeps_one_in.samples > 100
    agent.run(30, 99, 100e-6)
    assert agent.budget.keeps_one_in == KEEP_ALL


def test_taking_the_budget_away_restores_the_rate_at_once():
    agent = Agent(0.01)
    agent.run(20, 5000, 100e-6)
    agent.budget.set_share(0)
    assert agent.run(5, 5000, 100e-6) > 0.4
    assert (agent.budget.keeps_one_in, agent.budget.is_tight) == (KEEP_ALL, False)


def test_work_that_thinning_cannot_save_leaves_a_sample_a_second():
    agent = Agent(0.01)
    agent.run(60, 99, 100e-6, other_work=0.08)
    before = agent.stacks
    agent.run(100, 99, 100e-6, other_work=0.08)
    assert 80 < agent.stacks - before < 150
    assert agent.budget.is_out_of_reach
