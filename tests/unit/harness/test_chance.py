"""The statistical bounds, against exact arithmetic."""

import math
from fractions import Fraction

import pytest

from tests.live import chance
from tests.live.recording import Line, assert_share


def chance_of_more(hits, trials, probability):
    odds = Fraction(probability).limit_denominator()
    return 1 - sum(
        math.comb(trials, k) * odds**k * (1 - odds) ** (trials - k) for k in range(hits + 1)
    )


@pytest.mark.parametrize(
    ("trials", "probability"), [(1, 0.5), (30, 0.5), (200, 0.001), (500, 0.75), (2000, 0.01)]
)
def test_the_bound_is_the_tightest_that_chance_keeps(trials, probability):
    most = chance.most_hits(trials, probability)

    assert chance_of_more(most, trials, probability) <= chance.FALSE_ALARM
    assert chance_of_more(most - 1, trials, probability) > chance.FALSE_ALARM


def test_ticks_that_hit_at_random_spread_by_about_five_standard_deviations():
    assert chance.tick_margin(10_000, stints=10**6) == pytest.approx(520, abs=10)


def test_the_margin_for_few_stints_covers_their_worst_case():
    """That is a stint of half of each timer's period, which gets a sample as a coin falls."""
    stints = 1000
    coins = chance.TIMERS * stints
    worst = chance.most_hits(coins, 0.5) - coins / 2

    assert worst <= chance.tick_margin(coins / 2, stints) < 1.15 * worst


@pytest.mark.parametrize(
    ("whole", "cut", "share", "message"),
    [(99_999, 1, 1, "1 of 100000"), (9_800, 200, 0.99, "200 of 10000"), (50, 0, 0.99, "only 50")],
)
def test_a_share_that_chance_cannot_explain_fails(whole, cut, share, message):
    lines = [Line("a", "b", "", ("main",), whole), Line("a", "b", "too_deep", ("leaf",), cut)]

    with pytest.raises(AssertionError, match=message):
        assert_share(lines, lambda line: not line.cut, share)
