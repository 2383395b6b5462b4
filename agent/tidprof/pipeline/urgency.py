"""Decides how soon the agent must look at a program's new code.

Looking at once is safest, since a runtime may move or free what names the code. But a large
program always has some new code, and each wake-up starts with cold caches. So a program's new code
waits for the next batch once the program has been watched for a while, unless that costs names.
"""

_SECOND = 1_000_000_000
CALM_WAKEUP_INTERVAL_NS = _SECOND
# For this long after its first sample, and after it has lost names, it is read at once.
_URGENT_NS = 10 * _SECOND
# Fewer lost names than these, since the counts were last reset, do not make it urgent.
_NOTICEABLE_SHORTFALLS, _NOTICEABLE_SHARE = 10, 0.05


class Urgency:
    """Says how often one program's new code may wake the agent.

    It goes by how many recent stacks lack a name that had moved or gone.
    """

    def __init__(self) -> None:
        self._urgent_until = self._counted_since = 0
        self._samples = self._shortfalls = 0

    def count(self, now: int, samples: int, shortfalls: int) -> None:
        self._urgent_until = self._urgent_until or now + _URGENT_NS
        if now - self._counted_since > _URGENT_NS:
            self._counted_since, self._samples, self._shortfalls = now, 0, 0
        self._samples += samples
        self._shortfalls += shortfalls
        if shortfalls and self._shortfalls >= max(
            _NOTICEABLE_SHORTFALLS, _NOTICEABLE_SHARE * self._samples
        ):
            self._urgent_until = now + _URGENT_NS

    def wakeup_interval_ns(self, now: int) -> int:
        return 0 if now < self._urgent_until else CALM_WAKEUP_INTERVAL_NS
