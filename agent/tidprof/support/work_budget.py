"""Keeps a job to a rate of work, so that one input cannot take all of the agent's time."""


class WorkBudget:
    """Limits a job to `rate` units of work in each nanosecond. A unit may be a nanosecond too.

    What is not used carries over, up to `burst`. A debt stops at `max_debt`, or at the same amount.
    """

    __slots__ = ("_earned_at", "balance", "burst", "max_debt", "rate")

    def __init__(self, rate: float, burst: float, max_debt: float = 0) -> None:
        self.rate, self.burst, self.max_debt = rate, burst, max_debt or burst
        self.balance = burst
        self._earned_at = 0

    def earn_until(self, now_ns: int) -> bool:
        """Add the work that the time since the last call allows. Returns whether any is left."""
        earned = self.rate * max(now_ns - self._earned_at, 0)
        self.balance = min(max(self.balance, -self.max_debt) + earned, self.burst)
        self._earned_at = now_ns
        return self.balance >= 0

    def refill(self) -> None:
        """For a job that has a fresh budget for each piece of work."""
        self.balance = self.burst

    def spend(self, amount: float) -> bool:
        """Returns whether the job is still within its budget."""
        self.balance -= amount
        return self.balance >= 0
