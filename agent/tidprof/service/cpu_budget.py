"""Keeps the agent within `cpu_budget`, by having BPF keep only one record in so many.

BPF draws the records that it keeps at random, and multiplies their weights to match. The number
depends only on the past, so totals and shares stay unbiased however it changes.
"""

import math

from tidprof.kernel.thinning import KEEP_ALL, ByKind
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
# Fewer than these in a second save nothing more.
_FEWEST_A_SECOND = ByKind(samples=1, waits=2, thread_changes=10)
# A rate is averaged over some seconds, or fewer if many records were kept, as when a storm begins.
_HALF_LIFE_SECONDS, _HALF_LIFE_RECORDS = 5, 50
_MAX_ONE_IN = 65535


class CpuBudget:
    """Works out `keeps_one_in` from the CPU time that the agent has used lately."""

    def __init__(self) -> None:
        self.keeps_one_in = KEEP_ALL
        self._savings: WorkBudget | None = None
        # `keeps_one_in`, before it is rounded and held to each kind's limit.
        self._thinning = 1.0
        # How many of each kind there would be in a second without thinning.
        self._full_rates = [0.0 for _ in KEEP_ALL]
        # When the last review was, and the agent's totals then.
        self._reviewed_at = self._used_ns = 0
        self._unthinned = ByKind()

    @property
    def is_tight(self) -> bool:
        """Whether the agent should also put off the work that does not go by samples."""
        is_thinning = self.keeps_one_in != KEEP_ALL
        return self._savings is not None and (is_thinning or self._savings.balance < 0)

    @property
    def is_out_of_reach(self) -> bool:
        """Whether the debt has reached its limit, so that it will not all be made up for."""
        return self._savings is not None and self._savings.balance < -0.9 * self._savings.max_debt

    def set_share(self, share: float) -> None:
        """Of one core. 0 is no limit."""
        if share != (self._savings.rate if self._savings else 0):
            limits = share * _SAVINGS_NS, share * _LONGEST_DEBT_NS
            self._savings = WorkBudget(share, *limits) if share else None
            self.keeps_one_in, self._thinning, self._reviewed_at = KEEP_ALL, 1.0, 0

    def review(self, now: int, used_ns: int, unthinned: ByKind) -> None:
        """After each drain, with all the CPU time and records that the agent has had so far."""
        savings, elapsed, cost = self._savings, now - self._reviewed_at, used_ns - self._used_ns
        if savings is None:
            return
        if self._reviewed_at:
            if elapsed < _REVIEW_INTERVAL_NS and cost < savings.rate * _REVIEW_INTERVAL_NS:
                return
            savings.spend(cost)
            savings.earn_until(now)
            self._update_full_rates(unthinned, elapsed / _SECOND)
            self._adjust(savings, cost / elapsed, elapsed / _SECOND)
        savings.earn_until(now)
        self._reviewed_at, self._used_ns, self._unthinned = now, used_ns, unthinned

    def _update_full_rates(self, unthinned: ByKind, seconds: float) -> None:
        for kind, rate in enumerate(self._full_rates):
            count = unthinned[kind] - self._unthinned[kind]
            kept = count / self.keeps_one_in[kind]
            pull = 1 - 0.5 ** max(seconds / _HALF_LIFE_SECONDS, kept / _HALF_LIFE_RECORDS)
            self._full_rates[kind] += pull * (count / seconds - rate)

    def _adjust(self, savings: WorkBudget, share_used: float, seconds: float) -> None:
        # While over half of the savings are left, they may be spent.
        spare_ns = savings.balance - savings.burst / 2
        aim = max(_AIM * savings.rate + spare_ns / _RECOVERY_NS, _LOWEST_AIM * savings.rate)
        change = max(share_used / aim, _FASTEST_RISE**-seconds)
        if spare_ns > 0:
            change = min(change, 1)
        limits = [rate / _FEWEST_A_SECOND[kind] for kind, rate in enumerate(self._full_rates)]
        self._thinning = max(min(self._thinning * change, max(limits), _MAX_ONE_IN), 1)
        rounded = (math.ceil(min(self._thinning, limit) - 0.25) for limit in limits)
        self.keeps_one_in = ByKind(*(max(one_in, 1) for one_in in rounded))
