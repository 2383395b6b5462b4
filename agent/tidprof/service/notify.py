"""Tells systemd how the service is doing."""

import contextlib
import os
import socket
import time

# Several reports fit into one timeout, so that a single slow drain is not fatal.
_REPORTS_PER_TIMEOUT = 4


class Notifier:
    """Sends the service's state to systemd.

    Does nothing unless systemd is listening.
    """

    def __init__(self) -> None:
        # Children must not speak for the service.
        path = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + path[1:] if path.startswith("@") else path
        timeout = os.environ.get("WATCHDOG_USEC", "")
        self._interval_ns = int(timeout) * 1000 // _REPORTS_PER_TIMEOUT if timeout.isdigit() else 0
        self._reported_at = 0

    def ready(self, status: str) -> None:
        self._send(f"READY=1\nSTATUS={' '.join(status.split())}")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def made_progress(self, now: int) -> None:
        if self._interval_ns and now - self._reported_at >= self._interval_ns:
            self._reported_at = now
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as s,
            ):
                s.settimeout(0.1)
                s.sendto(message.encode(), self._address)
