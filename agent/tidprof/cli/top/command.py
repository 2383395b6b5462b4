"""Watch threads and their hottest functions, live."""

import argparse
import contextlib
import os
import sys

from tidprof.cli import frame_options, target_options, values
from tidprof.cli.messages import say
from tidprof.cli.stop_signals import StopSignals
from tidprof.errors import UsageError
from tidprof.pipeline.startup import open_pipeline

# Each update reads every thread's clock and adds up the whole window again.
_MIN_INTERVAL_SECONDS = 0.1
_MAX_WINDOW_SECONDS = 600.0
_DEFAULT_WINDOW_SECONDS = 5.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target_options.add_target_arguments(parser)
    target_options.add_rate_argument(parser)
    target_options.add_cpus_argument(parser)
    parser.add_argument(
        *("-i", "--interval"),
        type=values.seconds,
        default=1.0,
        metavar="SECONDS",
        help="time between updates (default 1)",
    )
    parser.add_argument(
        *("-w", "--window"),
        type=values.seconds,
        default=_DEFAULT_WINDOW_SECONDS,
        metavar="SECONDS",
        help=f"how far back the figures reach (default {_DEFAULT_WINDOW_SECONDS:g})",
    )
    parser.add_argument(
        *("-n", "--count"),
        type=values.positive_integer,
        metavar="N",
        help="end after this many updates",
    )
    frame_options.add_arguments(parser, has_waits=False)


def run(arguments: argparse.Namespace) -> int:
    if not _MIN_INTERVAL_SECONDS <= arguments.interval <= _MAX_WINDOW_SECONDS:
        raise UsageError(
            f"--interval must be from {_MIN_INTERVAL_SECONDS:g} to {_MAX_WINDOW_SECONDS:g} seconds."
        )
    if arguments.window > _MAX_WINDOW_SECONDS:
        raise UsageError(
            f"--window can be at most {_MAX_WINDOW_SECONDS:g} seconds. "
            "For a longer profile, use 'tidprof record'."
        )
    target, frames = target_options.require_target(arguments), frame_options.read(arguments)
    pipeline = open_pipeline(arguments.frequency, "cpu", target, arguments.cpus)
    with contextlib.closing(pipeline):
        from tidprof.cli.top.feed import Feed
        from tidprof.cli.top.loops import print_snapshots, run_on_terminal

        signals = StopSignals()
        pipeline.sampler.watch(signals.descriptor)
        feed = Feed(pipeline, target, arguments.interval, arguments.window, arguments.count)
        threads = [each.thread for each in pipeline.first_threads]
        target_options.warn_of_unmatched_globs(target, threads)
        if _has_terminal():
            run_on_terminal(feed, frames, signals)
        else:
            print_snapshots(feed, frames, signals)
        if feed.target_has_ended:
            say("the target has ended")
        for note in pipeline.findings.notes:
            say(f"note: {note}")
    return 0


def _has_terminal() -> bool:
    is_capable = os.environ.get("TERM", "dumb") != "dumb"
    return is_capable and os.isatty(0) and sys.stdout.isatty()
