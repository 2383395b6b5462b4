"""Tells a real change from sampling noise. viewer/assets/significance.js does so on the page."""

from collections.abc import Sequence
from functools import cache
from math import erfc, exp, lgamma, sqrt

from tidprof.profile.merging import total_weight
from tidprof.profile.model import Profile

# The chance that two profiles of the same work show any change at all as real.
FALSE_ALARM_RATE = 0.01
# From here on the normal curve is as good as the exact sum, which would grow long.
_LARGE_VARIANCE = 10_000


def effective_samples(profile: Profile) -> int:
    """How many samples of equal weight would be as informative as these (Kish's formula)."""
    weights = [weight for weight in profile.stacks.values() if weight.samples > 0]
    squares = sum(weight.nanoseconds**2 / weight.samples for weight in weights)
    if profile.timeline:
        squares = max(squares, sum(tick.nanoseconds**2 for tick in profile.timeline))
    return round(sum(weight.nanoseconds for weight in weights) ** 2 / squares) if squares else 0


def has_total_changed(before: Profile, after: Profile) -> bool:
    """Each total is taken to be as uncertain as a count of independent samples."""
    totals = [total_weight(each).nanoseconds for each in (before, after)]
    pairs = zip((before, after), totals, strict=True)
    variance = sum(total**2 / _samples_in_total(profile, total) for profile, total in pairs)
    return erfc(abs(totals[1] - totals[0]) / sqrt(2 * variance)) < FALSE_ALARM_RATE


def _samples_in_total(profile: Profile, total_ns: int) -> float:
    """A long wait is one sample, but its length is measured to within a period."""
    is_timed = profile.mode != "cpu" and profile.period_ns > 0
    return max(effective_samples(profile), total_ns / profile.period_ns if is_timed else 1)


def real_changes(shares: Sequence[tuple[float, float]], sizes: tuple[int, int]) -> list[bool]:
    """Test each pair of shares, before and after, by Holm's method for many tests at once."""
    chance = cache(chance_of_difference)
    chances = [chance(round(a * sizes[0]), round(b * sizes[1]), *sizes) for a, b in shares]
    real = [False] * len(shares)
    for rank, index in enumerate(sorted(range(len(shares)), key=chances.__getitem__)):
        if chances[index] * (len(shares) - rank) > FALSE_ALARM_RATE:
            break
        real[index] = True
    return real


def chance_of_difference(hits_a: int, hits_b: int, size_a: int, size_b: int) -> float:
    """Fisher's exact test: twice the chance that the hits would be split at least this unevenly."""
    if hits_a * size_b == hits_b * size_a:
        return 1.0
    if hits_a * size_b < hits_b * size_a:
        hits_a, hits_b, size_a, size_b = hits_b, hits_a, size_b, size_a
    hits, size = hits_a + hits_b, size_a + size_b
    variance = hits * (size - hits) * size_a * size_b / (size * size * (size - 1))
    if variance > _LARGE_VARIANCE:
        return min(erfc((hits_a - hits * size_a / size - 0.5) / sqrt(2 * variance)), 1.0)
    log_term = _log_choose(size_a, hits_a) + _log_choose(size_b, hits_b) - _log_choose(size, hits)
    tail, term = 0.0, exp(min(log_term, 0))
    while term > tail * 1e-9:
        tail += term
        term *= (size_a - hits_a) * hits_b / ((hits_a + 1) * (size_b - hits_b + 1))
        hits_a, hits_b = hits_a + 1, hits_b - 1
    return min(2 * tail, 1.0)


def _log_choose(size: int, count: int) -> float:
    return lgamma(size + 1) - lgamma(count + 1) - lgamma(size - count + 1)
