"""Says whether some work has kept within its share of recent time."""


class WorkBudget:
    """Savings and debts both stop at `burst_ns` of work."""

    def __init__(self, share: float, burst_ns: int) -> None:
        self._share = share
        self._memory_ns = burst_ns / share
        self._paid_at = float("-inf")

    def allows(self, now_ns: int) -> bool:
        return now_ns >= self._paid_at

    def spend(self, began_ns: int, ended_ns: int) -> None:
        paid_at = max(self._paid_at, began_ns - self._memory_ns)
        paid_at += (ended_ns - began_ns) / self._share
        self._paid_at = min(paid_at, ended_ns + self._memory_ns)
