"""The periods that are drawn, in simulated recordings of a job that repeats exactly."""

import random

import numpy as np
import pytest

from tidprof.kernel.timers import draw_periods

PERIOD_NS = 10**9 // 99
RUNS, SHARE = 2000, 0.3


def test_the_rates_add_up():
    assert sum(1 / period for period in draw_periods(PERIOD_NS)) == pytest.approx(1 / PERIOD_NS)


def share_of_runs_within_noise(draw, job, busy, seconds):
    random.seed(1)
    phases, good = np.random.default_rng(1), 0
    for _ in range(RUNS):
        periods = np.array(draw(PERIOD_NS)) / 1e9
        times = np.concatenate([np.arange(phases.random() * p, seconds, p) for p in periods])
        places = (times / job + phases.random()) % 1
        samples, hits = (places < busy).sum(), (places < SHARE * busy).sum()
        good += (
            samples and abs(hits - SHARE * samples) <= 3 * (samples * SHARE * (1 - SHARE)) ** 0.5
        )
    return good / RUNS


@pytest.mark.parametrize(
    ("job", "busy", "seconds"),
    [
        (1, 0.01, 105),
        (0.1, 0.1, 20),
        (0.01, 0.5, 10),
        (1 / 99, 0.5, 4),
        (2 / 99, 1, 2),
        (0.0137, 1, 3),
    ],
)
def test_97_runs_in_100_are_within_noise(job, busy, seconds):
    assert share_of_runs_within_noise(draw_periods, job, busy, seconds) >= 0.97


def test_one_fixed_timer_would_not_do():
    assert share_of_runs_within_noise(lambda period: [period], 1, 0.01, 105) < 0.1
