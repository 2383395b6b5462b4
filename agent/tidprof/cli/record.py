"""Profile processes until the time is up, Ctrl-C, or their end."""

import argparse
import contextlib
import dataclasses
import math
import os
import signal
import sys
import time

from tidprof.cli import frame_options, outputs, target_options, values
from tidprof.cli.messages import say, show_progress
from tidprof.cli.stop_signals import StopSignals
from tidprof.errors import TidprofError, UsageError
from tidprof.files.destination import Destination
from tidprof.files.endings import generated_name, renderer_for
from tidprof.pipeline.startup import open_pipeline, raise_priority
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import Profile
from tidprof.targets.launch import Launch, sudo_caller
from tidprof.targets.target import MODES, Target, find_process

_PROGRESS_INTERVAL_SECONDS = 0.2
# Ctrl-C reaches a launched command too, which then usually needs a moment to end.
_GRACE_SECONDS = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -p PID\n       %(prog)s [options] -- COMMAND..."
    target_options.add_target_arguments(parser)
    target_options.add_rate_argument(parser)
    target_options.add_cpus_argument(parser)
    parser.add_argument(
        "-d", "--duration", type=values.seconds, metavar="SECONDS", help="stop after this"
    )
    outputs.add_arguments(parser, default="an HTML file under a generated name")
    parser.add_argument(
        "--mode",
        choices=MODES,
        default="cpu",
        help="measure time on a CPU (default), off it, or both",
    )
    target_options.add_runtimes_argument(parser)
    frame_options.add_arguments(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--no-source", action="store_true", help="leave out inlined frames, files and lines"
    )
    source.add_argument(
        "--debuginfod",
        action="store_true",
        help="download missing debug files from the servers in DEBUGINFOD_URLS",
    )
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="-- COMMAND",
        help="launch and profile this command and its children",
    )


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if command and target_options.chooses_processes(arguments):
        raise UsageError(
            f"both a running process and a command ('{command[0]}') are given. Drop one."
        )
    if not command and not target_options.chooses_processes(arguments):
        raise UsageError(
            "there is nothing to profile. Give -p PID, --process GLOB, --unit NAME, "
            "--container GLOB, --pod GLOB or -- COMMAND."
        )
    frames, paths = frame_options.read(arguments), outputs.paths(arguments) or [generated_name()]
    wanted = [(path, renderer_for(path, frames.all_frames, arguments.format)) for path in paths]
    files = outputs.prepare(wanted, arguments.summary)
    uses_stdout = outputs.uses_stdout(files)
    target = dataclasses.replace(target_options.read_target(arguments), mode=arguments.mode)
    launch = Launch(command, stdout_to_stderr=uses_stdout) if command else None
    if launch is not None:
        child = find_process(launch.pid)
        target = dataclasses.replace(target, processes=(child,), children=True, launched=True)

    profile, signals = _record(target, launch, arguments)
    profile = frames.for_files(profile)
    is_saved = _save(profile, files)
    _report(profile, frames, to_stderr=uses_stdout)
    status = 0 if launch is None else _await(launch, signals)
    return status if is_saved else 1


def _record(
    target: Target, launch: Launch | None, arguments: argparse.Namespace
) -> tuple[Profile, StopSignals]:
    debuginfod = None
    if arguments.debuginfod:
        from tidprof.debuginfo.debuginfod import Debuginfod

        debuginfod = Debuginfod()
    pipeline = open_pipeline(arguments.frequency, target.mode, target, arguments.cpus)
    with contextlib.closing(pipeline):
        from tidprof.pipeline.recording import Recording

        pipeline.reads_runtimes = not arguments.no_runtimes
        if not arguments.no_source:
            pipeline.symbols.keep_files()
        # It must get through its warm-up before the ring fills with stack copies.
        raise_priority()
        signals = StopSignals()
        pipeline.sampler.watch(signals.descriptor)
        recording = Recording(pipeline, target)
        if launch is None:
            threads = [each.thread for each in pipeline.first_threads]
            target_options.warn_of_unmatched_globs(target, threads)
        until = f"for {arguments.duration:g} s" if arguments.duration else "until Ctrl-C or the end"
        say(f"sampling at {arguments.frequency} Hz {until}")
        if launch is not None:
            launch.release()
        duration, shown_at = arguments.duration or math.inf, 0.0
        while not (signals.received or recording.target_has_ended()):
            if (elapsed := recording.seconds) >= duration:
                break
            # A launched command has the terminal, and its output must not be overwritten.
            if launch is None and elapsed - shown_at >= _PROGRESS_INTERVAL_SECONDS:
                show_progress(f"{elapsed:.1f} s, {recording.samples} samples")
                shown_at = elapsed
            recording.collect(duration - elapsed)
        show_progress("")
        return recording.finish(debuginfod), signals


def _save(profile: Profile, files: list[outputs.Output]) -> bool:
    """One output that fails costs neither the others nor, if it was the only one, the profile."""
    failures = 0
    for destination, render in files:
        try:
            outputs.write(destination, render(profile))
        except TidprofError as error:
            say(f"error: {error}")
            failures += 1
    if failures:
        _rescue(profile)
    return not failures


def _rescue(profile: Profile) -> None:
    import tempfile

    path = ""
    try:
        descriptor, path = tempfile.mkstemp(prefix="tidprof-", suffix=".pb.gz")
        os.close(descriptor)
        Destination(path, sudo_caller()).write(renderer_for(path)(profile))
    except (OSError, TidprofError) as error:
        with contextlib.suppress(OSError):
            os.unlink(path)
        cause = error.strerror if isinstance(error, OSError) else error
        say(f"error: the profile could not be kept in the temporary directory either: {cause}")
    else:
        say(f"the whole profile is kept in {path}")


def _report(profile: Profile, frames: FrameOptions, to_stderr: bool) -> None:
    from tidprof.cli.terminal_report import print_report

    with contextlib.suppress(OSError):
        print_report(
            profile, sys.stderr if to_stderr else sys.stdout, shown=frames.for_people(profile)
        )
    for note in profile.notes:
        say(f"note: {note}")


def _await(launch: Launch, signals: StopSignals) -> int:
    """The command is never signalled. If the user will not wait for it, it is left running."""
    status, announced, patience = launch.exit_status(), False, _GRACE_SECONDS
    while status is None and patience > 0:
        if not signals.received and not announced:
            say("waiting for the command to end")
            announced = True
        time.sleep(0.05)
        patience -= 0.05 if signals.received else 0
        status = launch.exit_status()
    if status is None:
        say(f"the command is still running, as process {launch.pid}")
        return 128 + (signals.received or signal.SIGTERM)
    return status
