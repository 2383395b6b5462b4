"""The two main loops of `top`: on a terminal, and into a pipe."""

import contextlib
import os
import signal
import sys

from tidprof.cli.messages import say
from tidprof.cli.stop_signals import StopSignals
from tidprof.cli.top.controls import Controls
from tidprof.cli.top.drawing import plain_text, screen_lines
from tidprof.cli.top.feed import Feed
from tidprof.cli.top.terminal import KEYBOARD, Terminal
from tidprof.cli.top.view import View
from tidprof.profile.frame_options import FrameOptions

# With sampling over, only keys and signals are awaited. This is how late a signal may be seen.
_IDLE_SECONDS = 0.1


def print_snapshots(feed: Feed, frames: FrameOptions, signals: StopSignals) -> None:
    while not (signals.received or feed.is_over):
        if feed.advance():
            _print(View(feed.latest, frames))


def run_on_terminal(feed: Feed, frames: FrameOptions, signals: StopSignals) -> None:
    controls = Controls(feed.latest, frames)
    feed.pipeline.sampler.watch(KEYBOARD)
    # Ctrl-\ would otherwise leave the terminal unusable.
    signal.signal(signal.SIGQUIT, signal.getsignal(signal.SIGTERM))
    with Terminal() as terminal:
        is_stale = True
        while not (signals.received or terminal.is_gone or controls.wants_to_quit):
            # Figures that the user is studying or saving are not taken away.
            if feed.is_over and not controls.is_held:
                break
            if terminal.handle_signals() or is_stale:
                terminal.draw(screen_lines(controls, feed.target_has_ended, *terminal.size))
            is_stale = not feed.target_has_ended and feed.advance()
            if is_stale:
                controls.offer(feed.latest)
            if keys := terminal.read_keys(_IDLE_SECONDS if feed.target_has_ended else 0):
                controls.press(keys)
                is_stale = True
            with contextlib.suppress(BlockingIOError):
                os.read(signals.descriptor, 1 << 16)  # a full pipe would wake nobody
    if feed.is_over and not terminal.is_gone:
        _print(controls.view)
    for path in controls.saved:
        say(f"wrote {path}")


def _print(view: View) -> None:
    sys.stdout.buffer.write(plain_text(view).encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()
