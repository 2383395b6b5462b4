"""How requests learn that the sampling thread is alive, and ask it for fresh accounting."""

import os
import threading
import time
from http import HTTPStatus

from tidprof.service.config.quantities import SECOND
from tidprof.service.http.exchange import Refusal

# Reading a large program's symbols holds a drain up for a few seconds at the worst.
_STALLED_AFTER_NS = 10 * SECOND
# A sweep visits every thread of the host, so a flood of requests must not cause one each.
_FRESH_FOR_NS = SECOND // 10
# A scrape does not wait for a busy sampling thread. It shows the totals as they are.
_PATIENCE_SECONDS = 0.1


class Heartbeat:
    """Links the sampling thread, which beats after each drain, with the requests."""

    def __init__(self) -> None:
        # Readable when the sampling thread should look up from its sleep.
        self.descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self.wants_sweep = False
        self._beaten_at = 0
        self._swept_at = 0
        self._swept = threading.Condition()

    @property
    def is_healthy(self) -> bool:
        return bool(self._beaten_at) and time.monotonic_ns() - self._beaten_at < _STALLED_AFTER_NS

    def require_health(self) -> None:
        if not self.is_healthy:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "Sampling has stopped.")

    def wake(self) -> None:
        os.eventfd_write(self.descriptor, 1)

    def freshen(self) -> None:
        """Called by a request. Afterwards the totals are up to date, unless sampling is busy."""
        recently = time.monotonic_ns() - _FRESH_FOR_NS
        with self._swept:
            if self._swept_at < recently:
                self.wants_sweep = True
                self.wake()
                self._swept.wait_for(lambda: self._swept_at >= recently, _PATIENCE_SECONDS)

    def beat(self, swept: bool) -> None:
        """Called by the sampling thread, when it has passed a batch on."""
        self._beaten_at = time.monotonic_ns()
        if swept:
            with self._swept:
                self.wants_sweep, self._swept_at = False, self._beaten_at
                self._swept.notify_all()

    def stop(self) -> None:
        self._beaten_at = 0
