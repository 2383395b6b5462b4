"""When the agent drains the kernel.

BPF wakes the agent just after a sample. On a shared CPU that skews the profile twice over: work
done right then is never sampled, so its time goes to the target, and a target that is preempted
right then has had a whole sample for part of a period. So the agent pauses for a random part of a
period before it works, and when wake-ups come often it stops listening and polls.
"""

import random
import time
from collections.abc import Callable

DRAIN_INTERVAL_SECONDS = 0.25
# Each drain starts with cold caches, which costs as much as tens of samples. Early on, much code
# is new to the agent and should be read before it changes. Later that matters less than the cost.
# It is longer than the time between wake-ups in pipeline/urgency.py, or both would cause a drain.
SETTLED_INTERVAL_SECONDS = 1.5
_SETTLED_AFTER_SECONDS = 10
HURRIED_INTERVAL_SECONDS = 0.01
_FRUGAL_INTERVAL_SECONDS = 0.5
_POLLING_INTERVAL_SECONDS = 0.04
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.011
# A wake-up costs up to half a period of bias, so this many between them keep that near 1%.
_PERIODS_BETWEEN_WAKEUPS = 50
_LONGEST_QUIET_SECONDS = 0.45


class Pacing:
    """Sleeps between two drains, for as long as the work at hand allows."""

    def __init__(
        self,
        period_seconds: float,
        listen: Callable[[float], bool],
        sleep: Callable[[float], object],
    ) -> None:
        """`listen` sleeps for at most so many seconds, and returns whether it was woken."""
        self._listen, self._sleep = listen, sleep
        periods = max(round(_SHORTEST_PAUSE_SECONDS / period_seconds), 1)
        self._longest_pause = min(periods * period_seconds, _LONGEST_PAUSE_SECONDS)
        self._quiet_span = min(_PERIODS_BETWEEN_WAKEUPS * period_seconds, _LONGEST_QUIET_SECONDS)
        self._woken_at = self._polls_until = 0.0
        self._settled_at = time.monotonic() + _SETTLED_AFTER_SECONDS

    def wait_frugally(self, at_most_seconds: float) -> None:
        """However often BPF wakes the agent, let only so many of its calls through."""
        began = time.monotonic()
        self._sleep(min(_FRUGAL_INTERVAL_SECONDS, at_most_seconds))
        self._listen(min(SETTLED_INTERVAL_SECONDS, at_most_seconds) - (time.monotonic() - began))

    def wait(self, at_most_seconds: float, is_hurried: bool, expects_misses: bool) -> None:
        pause = random.uniform(0, self._longest_pause)
        is_settled = time.monotonic() > self._settled_at
        interval = SETTLED_INTERVAL_SECONDS if is_settled else DRAIN_INTERVAL_SECONDS
        interval = HURRIED_INTERVAL_SECONDS if is_hurried else interval
        end = time.monotonic() + min(interval, at_most_seconds)
        if expects_misses:
            self._sleep(max(min(self._longest_pause / 2 + pause, at_most_seconds), 0))
            return
        while (now := time.monotonic()) < min(self._polls_until, end):
            self._sleep(min(_POLLING_INTERVAL_SECONDS + pause, end - now))
            if self._listen(0):
                return
        if self._listen(end - time.monotonic()):
            now = time.monotonic()
            if now - self._woken_at < 2 * self._quiet_span:
                self._polls_until = now + self._quiet_span
            self._woken_at = now
            self._sleep(pause)
