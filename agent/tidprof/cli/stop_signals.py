"""Lets Ctrl-C and its like end sampling, without ending the work that must follow."""

import os
import signal
from types import FrameType


class StopSignals:
    """Catches the signals that ask a recording to end."""

    def __init__(self) -> None:
        self.received: int | None = None
        # Becomes readable on a signal, which cuts the pipeline's sleep short.
        self.descriptor, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGINT, self._note)
        signal.signal(signal.SIGTERM, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._note)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        self.received = number
