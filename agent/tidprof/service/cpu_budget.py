"""Keeps the agent within `cpu_budget`, by having BPF keep only one sample in so many.

BPF draws the samples that it keeps at random, and multiplies their weights to match. The number
depends only on the past, so totals and shares stay unbiased however it changes.
"""

import math

from tidprof.support.work_budget import WorkBudget

_SECOND = 1_000_000_000
# Time that was not used carries over for this long. The agent starts with that much in hand.
_SAVINGS_NS = 10 * _SECOND
# What was used beyond the budget is made up for, unless that would take longer than this.
_LONGEST_DEBT_NS = 120 * _SECOND
# The rate is reviewed after this long, or as soon as a second's budget has been used.
_REVIEW_INTERVAL_NS = _SECOND
# It aims this far below the budget, and to have its savings back within this time.
_AIM, _RECOVERY_NS = 0.9, 15 * _SECOND
# Even in debt it aims no lower than this share of the budget, or it would take no samples at all.
_LOWEST_AIM = 0.2
# New code makes the cost jump, so the rate rises by no more than this in one review.
_FASTEST_RISE = 1.5
# Fewer stacks than this in a second save nothing more. Their rate is averaged over some seconds.
_FEWEST_STACKS_A_SECOND, _HALF_LIFE_SECONDS = 1, 5
_MAX_ONE_IN = 65535


class CpuBudget:
    """Works out `keeps_one_in` from the CPU time that the agent has used lately."""

    def __init__(self) -> None:
        self.keeps_one_in = 1
        self._savings: WorkBudget | None = None
        # `keeps_one_in` before rounding.
        self._thinning = 1.0
        # How many stacks a second there would be without thinning.
        self._full_rate = 0.0
        # When the last review was, and the agent's totals then.
        self._reviewed_at = self._used_ns = self._stacks = 0

    @property
    def is_tight(self) -> bool:
        """Whether the agent should also put off the work that does not go by samples."""
        return self._savings is not None and (self.keeps_one_in > 1 or self._savings.balance < 0)

    @property
    def is_out_of_reach(self) -> bool:
        """Whether the debt has reached its limit, so that it will not all be made up for."""
        return self._savings is not None and self._savings.balance < -0.9 * self._savings.max_debt

    def set_share(self, share: float) -> None:
        """Of one core. 0 is no limit."""
        if share != (self._savings.rate if self._savings else 0):
            limits = share * _SAVINGS_NS, share * _LONGEST_DEBT_NS
            self._savings = WorkBudget(share, *limits) if share else None
            self.keeps_one_in, self._thinning, self._reviewed_at = 1, 1.0, 0

    def review(self, now: int, used_ns: int, stacks: int) -> None:
        """After each drain, with all the CPU time and stacks that the agent has had so far."""
        savings, elapsed, cost = self._savings, now - self._reviewed_at, used_ns - self._used_ns
        if savings is None:
            return
        if self._reviewed_at:
            if elapsed < _REVIEW_INTERVAL_NS and cost < savings.rate * _REVIEW_INTERVAL_NS:
                return
            savings.spend(cost)
            savings.earn_until(now)
            self._adjust(savings, cost / elapsed, elapsed / _SECOND, stacks - self._stacks)
        savings.earn_until(now)
        self._reviewed_at, self._used_ns, self._stacks = now, used_ns, stacks

    def _adjust(self, savings: WorkBudget, share_used: float, seconds: float, stacks: int) -> None:
        latest_rate = stacks * self.keeps_one_in / seconds
        self._full_rate += (latest_rate - self._full_rate) * (
            1 - 0.5 ** (seconds / _HALF_LIFE_SECONDS)
        )
        # While over half of the savings are left, they may be spent.
        spare_ns = savings.balance - savings.burst / 2
        aim = max(_AIM * savings.rate + spare_ns / _RECOVERY_NS, _LOWEST_AIM * savings.rate)
        change = max(share_used / aim, _FASTEST_RISE**-seconds)
        if spare_ns > 0:
            change = min(change, 1)
        most = min(self._full_rate / _FEWEST_STACKS_A_SECOND, _MAX_ONE_IN)
        self._thinning = max(min(self._thinning * change, most), 1)
        self.keeps_one_in = math.ceil(self._thinning - 0.25)
