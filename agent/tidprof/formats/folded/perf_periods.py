"""Recognises folded weights that are sums of perf's periods, and not counts of samples.

`perf script` prints each sample's period, in nanoseconds or cycles, and stackcollapse-perf.pl adds
those up. Taken for counts, they would make any difference between two runs look significant.
"""

import math
from collections.abc import Collection
from decimal import Decimal
from statistics import median_low
from typing import NamedTuple

# No profile has a typical stack with this many samples, and few have a shorter period.
_SMALLEST_PERIOD = 50_000
# With fewer lines, large round weights may as well be counts.
_ENOUGH_LINES = 4
# All of a few lines may hold multiples of the same number of samples.
_MAX_COMMON_FACTOR = 1000
# perf starts a hardware event with tiny periods, until it has found the one that gives its rate.
_WARM_UP_RATIO = 1000


class Period(NamedTuple):
    """The weight of one sample in a folded file from perf."""

    weight: int
    # A timer's period is in nanoseconds. Any other is an estimate, in some event's units.
    is_timer: bool


def find_period(weights: Collection[Decimal], rate: int | None) -> Period | None:
    """The weight of one sample, or None if the weights are counts."""
    whole = sorted(int(weight) for weight in weights if weight)
    if not whole or any(weight % 1 for weight in weights) or median_low(whole) < _SMALLEST_PERIOD:
        return None
    common, has_enough = math.gcd(*whole), len(whole) >= _ENOUGH_LINES
    if rate and common % (10**9 // rate) == 0:
        return Period(10**9 // rate, True)
    for period in (common // n for n in range(1, _MAX_COMMON_FACTOR) if common % n == 0):
        if _is_timer_period(period) and (has_enough or (period % 1000 and period > 10**6)):
            return Period(period, True)
    if not has_enough:
        return None
    # Many lines hold one sample. If none does, the guess is too long, which only adds caution.
    settled = [weight for weight in whole if weight * _WARM_UP_RATIO > median_low(whole)]
    return Period(settled[len(settled) // 4], False)


def _is_timer_period(period: int) -> bool:
    return _SMALLEST_PERIOD <= period <= 10**9 and period == 10**9 // round(10**9 / period)
