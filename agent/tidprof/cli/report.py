"""Read, merge, narrow and convert saved profiles."""

import argparse
import sys
from functools import partial

from tidprof.cli import frame_options, outputs, saved_profiles, values
from tidprof.cli.messages import say
from tidprof.errors import UsageError
from tidprof.files.endings import renderer_for
from tidprof.profile.merging import merged
from tidprof.profile.model import Profile

_DEFAULT_ROWS = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="pprof or folded; - for stdin")
    outputs.add_arguments(parser, default="none")
    parser.add_argument(
        "--module",
        metavar="NAME",
        help="whose symbols go into an .order file (default: the hottest that is not the system's)",
    )
    tables = parser.add_argument_group(
        "tables (printed if there is no output file, or if asked for)"
    )
    tables.add_argument(
        "--callers",
        action="append",
        default=[],
        metavar="GLOB",
        help="the callers and callees of these functions",
    )
    tables.add_argument("--lines", action="store_true", help="time by source line")
    tables.add_argument("--sort", choices=["self", "total"], help="(default self)")
    tables.add_argument(
        *("-n", "--limit"),
        type=values.positive_integer,
        metavar="ROWS",
        help=f"(default {_DEFAULT_ROWS})",
    )
    saved_profiles.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    frames, files = frame_options.read(arguments), _prepare_outputs(arguments)
    profile = merged(saved_profiles.load(arguments.files, arguments))
    profile = frames.for_files(saved_profiles.narrow(profile, arguments, "the profile"))
    for destination, render in files:
        outputs.write(destination, render(profile))
    if not files or arguments.callers or arguments.lines or arguments.sort or arguments.limit:
        _print_tables(profile, frames.for_people(profile), arguments, outputs.uses_stdout(files))
    for note in profile.notes:
        say(f"note: {note}")
    return 0


def _prepare_outputs(arguments: argparse.Namespace) -> list[outputs.Output]:
    orders = [path for path in arguments.output if path.lower().endswith(".order")]
    if arguments.module and not orders:
        raise UsageError("--module applies to an .order output only. Add -o FILE.order.")
    order = partial(_order, module=arguments.module)
    wanted = [
        (
            path,
            order if path in orders else renderer_for(path, arguments.all_frames, arguments.format),
        )
        for path in outputs.paths(arguments)
    ]
    return outputs.prepare(wanted, arguments.summary, arguments.files)


def _order(profile: Profile, module: str | None) -> bytes:
    from tidprof.formats.order import order_file

    path, symbols = order_file(profile, module)
    say(f"ordering the symbols of {path}{'' if module else '; --module chooses another'}")
    return symbols


def _print_tables(
    profile: Profile, shown: Profile, arguments: argparse.Namespace, to_stderr: bool
) -> None:
    from tidprof.cli.report_tables import Tables
    from tidprof.cli.terminal_report import print_report

    tables = Tables(shown, arguments.limit or _DEFAULT_ROWS, arguments.sort == "total")
    chosen = [tables.lines()] if arguments.lines else []
    if arguments.callers:
        chosen += tables.calls(saved_profiles.function_test(arguments.callers))
    print_report(profile, sys.stderr if to_stderr else sys.stdout, chosen or [tables.flat()], shown)
