"""Sample for as long as it runs, and serve metrics and profiles over HTTP."""

import argparse
import os

from tidprof.cli import target_options
from tidprof.cli.messages import say
from tidprof.errors import UsageError
from tidprof.service.config.address import DEFAULT_ADDRESS, Address, parse_address
from tidprof.targets.selectors import Selectors

DEFAULT_CONFIG = "/etc/tidprof/tidprof.toml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help=f"named targets and settings (default {DEFAULT_CONFIG}, unless a target is given)",
    )
    parser.add_argument("--check", action="store_true", help="validate the settings, and exit")
    parser.add_argument(
        "--listen",
        type=_address,
        metavar="HOST:PORT|unix:PATH",
        help=f"port 0 takes any free one (default {DEFAULT_ADDRESS})",
    )
    target_options.add_target_arguments(parser)
    target_options.add_rate_argument(parser)
    target_options.add_cpus_argument(parser)
    parser.add_argument(
        "--waits", action="store_true", help="measure the command line's target off the CPU too"
    )
    target_options.add_runtimes_argument(parser)
    parser.set_defaults(frequency=None)


def run(arguments: argparse.Namespace) -> int:
    from tidprof.service.config.settings import ConfigOrigin

    selectors, path = target_options.read_selectors(arguments), arguments.config
    if not selectors.chooses_processes:
        if selectors != Selectors() or arguments.waits:
            raise UsageError(
                "--thread, --exclude-thread, --children and --waits need processes to apply to. "
                "Add -p, --process, --unit, --cgroup, --container or --pod, or move them into the "
                "config file."
            )
        if path is None and not os.path.exists(path := DEFAULT_CONFIG):
            raise UsageError(
                "there is nothing to profile. Give -p PID, --process GLOB, --unit NAME, --cgroup "
                "PATH, --container GLOB or --pod GLOB, or name targets in "
                f"{DEFAULT_CONFIG} or with --config."
            )
    origin = ConfigOrigin(
        path,
        selectors if selectors.chooses_processes else None,
        arguments.listen,
        arguments.frequency,
        target_options.DEFAULT_RATE,
        arguments.waits,
        not arguments.no_runtimes,
        arguments.cpus,
    )
    if arguments.check:
        from tidprof.service.preparation import prepare

        setup = prepare(origin, dry_run=True)
        print(f"{path or 'The command line'} is valid. Targets: {', '.join(setup.targets)}")
    else:
        from tidprof.service.service import serve

        serve(origin, say)
    return 0


def _address(text: str) -> Address:
    try:
        return parse_address(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not {error}") from None
