"""Show every chosen thread's stack as it is now, without stopping anything."""

import argparse
import contextlib
import sys

from tidprof.cli import frame_options, target_options
from tidprof.cli.messages import say
from tidprof.errors import TidprofError
from tidprof.pipeline.startup import open_pipeline, raise_priority
from tidprof.process import procfs
from tidprof.profile.model import Profile
from tidprof.profile.suspended import Task
from tidprof.targets.target import Target

# A running thread is then met within a millisecond or so.
_RATE = 997


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target_options.add_target_arguments(parser)
    parser.add_argument("--json", action="store_true", help="write JSON, which holds all frames")
    parser.add_argument(
        "--tasks", action="store_true", help="add the suspended asyncio tasks and goroutines"
    )
    target_options.add_cpus_argument(parser)
    target_options.add_runtimes_argument(parser)
    parser.add_argument(
        "--no-source", action="store_true", help="leave out native code's files and lines"
    )
    frame_options.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    target, frames = target_options.require_target(arguments), frame_options.read(arguments)
    profile, tasks = _take(target, arguments)
    if not profile.stacks:
        raise TidprofError("no thread is chosen. 'tidprof threads' shows which ones exist.")
    profile = frames.for_files(profile)
    from tidprof.cli.terminal_report import console_for, print_lines
    from tidprof.formats import dump, dump_tasks

    stats = {each.tid: procfs.read_stat(each.pid, each.tid) for each, _ in profile.stacks}
    stopped = {tid for tid, stat in stats.items() if stat and stat.state in "Tt"}
    if arguments.json:
        more = {"suspended": dump_tasks.json_entries(tasks)} if arguments.tasks else {}
        sys.stdout.buffer.write(
            dump.render_json(dump.group_threads(profile, stopped), profile, more)
        )
    else:
        shown = frames.for_people(profile)
        lines = list(dump.text_lines(dump.group_threads(shown, stopped)))
        if arguments.tasks:
            lines += dump_tasks.text_lines(tasks)
        print_lines(console_for(sys.stdout), lines, crop=False)
        if shown is not profile:
            print(frame_options.HIDDEN_HINT)
    for note in profile.notes:
        say(f"note: {note}")
    return 0


def _take(target: Target, arguments: argparse.Namespace) -> tuple[Profile, list[Task]]:
    raise_priority()
    with contextlib.closing(open_pipeline(_RATE, "wall", target, arguments.cpus)) as pipeline:
        from tidprof.pipeline.dumping import take_dump

        pipeline.reads_runtimes = not arguments.no_runtimes
        if not arguments.no_source:
            pipeline.symbols.keep_files()
        taken = take_dump(pipeline, target, arguments.tasks)
        threads = [each.thread for each in pipeline.first_threads]
        target_options.warn_of_unmatched_globs(target, threads)
        return taken
