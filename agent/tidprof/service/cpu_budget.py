"""Keeps the agent within `cpu_budget`, by having BPF keep only one record in so many.

BPF draws the records that it keeps at random, and multiplies their weights to match. The number
depends only on the past, so totals and shares stay unbiased however it changes.
"""

import math
import operator
from typing import NamedTuple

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
# Fewer than these in a second save nothing more. The rates are averaged over some seconds.
_FEWEST_STACKS_A_SECOND, _FEWEST_THREAD_CHANGES_A_SECOND, _HALF_LIFE_SECONDS = 1, 10, 5
_MAX_ONE_IN = 65535


class Work(NamedTuple):
    """What the agent has done so far."""

    cpu_ns: int = 0
    # Those that BPF has kept.
    stacks: int = 0
    # Ends and renames of threads, those that BPF has left out included.
    thread_changes: int = 0


class CpuBudget:
    """Works out how much BPF must leave out, from the CPU time that the agent has used lately."""

    def __init__(self) -> None:
        # Of the samples and waits, and of the newborn threads and renames.
        self.keeps_one_in = self.follows_one_in = 1
        self._savings: WorkBudget | None = None
        # Both of those, before each is rounded and held to its own limit.
        self._thinning = 1.0
        # How many of each there would be in a second without thinning.
        self._stack_rate = self._thread_change_rate = 0.0
        self._reviewed_at, self._reviewed_work = 0, Work()

    @property
    def is_tight(self) -> bool:
        """Whether the agent should also put off the work that does not go by samples."""
        is_thinning = max(self.keeps_one_in, self.follows_one_in) > 1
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
            self.keeps_one_in = self.follows_one_in = 1
            self._thinning, self._reviewed_at = 1.0, 0

    def review(self, now: int, work: Work) -> None:
        """Call it after each drain."""
        savings, elapsed = self._savings, now - self._reviewed_at
        if savings is None:
            return
        if self._reviewed_at:
            done = Work(*map(operator.sub, work, self._reviewed_work))
            if elapsed < _REVIEW_INTERVAL_NS and done.cpu_ns < savings.rate * _REVIEW_INTERVAL_NS:
                return
            savings.spend(done.cpu_ns)
            savings.earn_until(now)
            self._update_rates(done, elapsed / _SECOND)
            self._adjust(savings, done.cpu_ns / elapsed, elapsed / _SECOND)
        savings.earn_until(now)
        self._reviewed_at, self._reviewed_work = now, work

    def _update_rates(self, done: Work, seconds: float) -> None:
        pull = 1 - 0.5 ** (seconds / _HALF_LIFE_SECONDS)
        self._stack_rate += pull * (done.stacks * self.keeps_one_in / seconds - self._stack_rate)
        self._thread_change_rate += pull * (
            done.thread_changes / seconds - self._thread_change_rate
        )

    def _adjust(self, savings: WorkBudget, share_used: float, seconds: float) -> None:
        # While over half of the savings are left, they may be spent.
        spare_ns = savings.balance - savings.burst / 2
        aim = max(_AIM * savings.rate + spare_ns / _RECOVERY_NS, _LOWEST_AIM * savings.rate)
        change = max(share_used / aim, _FASTEST_RISE**-seconds)
        if spare_ns > 0:
            change = min(change, 1)
        limits = (
            self._stack_rate / _FEWEST_STACKS_A_SECOND,
            self._thread_change_rate / _FEWEST_THREAD_CHANGES_A_SECOND,
        )
        self._thinning = max(min(self._thinning * change, max(limits), _MAX_ONE_IN), 1)
        self.keeps_one_in, self.follows_one_in = (
            max(math.ceil(min(self._thinning, limit) - 0.25), 1) for limit in limits
        )
