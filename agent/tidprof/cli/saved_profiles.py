"""The options for reading and narrowing saved profiles, which `report` and `diff` share."""

import argparse
import fnmatch
import gc
import re
from collections.abc import Callable, Sequence
from functools import cache

from tidprof.cli import frame_options, values
from tidprof.errors import TidprofError
from tidprof.files import loading
from tidprof.formats.folded.reader import PREFIXES, Hints
from tidprof.profile import filters
from tidprof.profile.findings import Findings
from tidprof.profile.model import Frame, Profile, Stack, Thread
from tidprof.profile.quality import MODE_TITLES
from tidprof.profile.text import printable
from tidprof.targets.container_choice import ContainerChoice, listed
from tidprof.targets.globs import compile_globs
from tidprof.targets.matching import matches_process, matches_thread, notes_on_cuts

_MAX_NAMES_LISTED = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    narrowing = parser.add_argument_group("narrowing (repeatable; globs know * and ?)")
    for flags, metavar in ((("-p", "--pid"), "PID[,PID]"), (("-t", "--tid"), "TID[,TID]")):
        narrowing.add_argument(
            *flags, action="extend", type=values.ids, default=[], metavar=metavar, help="only these"
        )
    for option, text in (
        ("--process", "only processes with this name"),
        ("--container", "only containers with this name"),
        ("--pod", "only pods with this name, which may follow NAMESPACE/"),
        ("--thread", "only threads with this name"),
        ("--exclude-thread", "all but these threads"),
        ("--function", "only stacks that hold this function"),
        ("--exclude-function", "only stacks that do not"),
    ):
        narrowing.add_argument(option, action="append", default=[], metavar="GLOB", help=text)
    frame_options.add_arguments(parser)
    folded = parser.add_argument_group("what a folded file does not say")
    folded.add_argument(
        *("-F", "--frequency"),
        type=values.rate,
        metavar="HZ",
        help="its sampling rate (default 99)",
    )
    folded.add_argument(
        "--mode",
        choices=MODE_TITLES,
        help="weights are samples in cpu mode, and else microseconds (default: by its frames)",
    )
    folded.add_argument(
        "--folded-prefix",
        choices=PREFIXES,
        metavar="|".join(PREFIXES),
        help="the fields before each line's frames (default: by their looks)",
    )


def load(paths: Sequence[str], arguments: argparse.Namespace) -> list[Profile]:
    """The profiles all have one mode."""
    expects_threads = bool(arguments.thread or arguments.exclude_thread or arguments.process)
    hints = Hints(arguments.frequency, arguments.mode, arguments.folded_prefix, expects_threads)
    # A profile is millions of objects in no cycle, which each collection would visit again.
    gc.disable()
    return loading.load_all(paths, hints)


def narrow(profile: Profile, arguments: argparse.Namespace, name: str) -> Profile:
    """Raises `TidprofError` if nothing is left. `name` is what the message calls the profile."""
    if arguments.container or arguments.pod:
        profile = _keep_containers(profile, arguments, name)
    if any(getattr(arguments, o) for o in ("pid", "tid", "process", "thread", "exclude_thread")):
        threads = {thread for thread, _ in profile.stacks}
        profile = _keep_threads(profile, arguments)
        if not profile.stacks:
            raise TidprofError(f"no sampled thread in {name} is chosen. {_thread_advice(threads)}")
    if arguments.function or arguments.exclude_function:
        wanted, unwanted = map(function_test, (arguments.function, arguments.exclude_function))

        def accepts(stack: Stack) -> bool:
            has_wanted = not arguments.function or any(map(wanted, stack.frames))
            return has_wanted and not any(map(unwanted, stack.frames))

        profile = filters.keep_stacks(profile, accepts)
        if not profile.stacks:
            raise TidprofError(
                f"no stack in {name} passes --function and --exclude-function. "
                "A glob must match a whole name: try '*NAME*'."
            )
    return profile


def function_test(globs: Sequence[str]) -> Callable[[Frame], bool]:
    """A function matches with or without its parameters."""
    patterns = list(map(_pattern, globs))

    @cache
    def matches(name: str) -> bool:
        # The name itself may hold brackets, as in "(anonymous namespace)::f(int)".
        forms = [name, *(name[: found.start()] for found in re.finditer(r"(?<=[^.])\(", name))]
        return any(pattern.match(form) for pattern in patterns for form in forms)

    return lambda frame: matches(frame.function)


def _keep_containers(profile: Profile, arguments: argparse.Namespace, name: str) -> Profile:
    choice = ContainerChoice(pod=tuple(arguments.pod), container=tuple(arguments.container))
    narrowed = filters.keep_threads(profile, lambda thread: choice.accepts(thread.container_name))
    if not narrowed.stacks:
        names = listed(thread.container_name for thread, _ in profile.stacks)
        advice = "Only pprof of a target that was chosen by --container or --pod names them."
        raise TidprofError(
            f"no container in {name} is chosen. {f'There are: {names}' if names else advice}"
        )
    return narrowed


def _keep_threads(profile: Profile, arguments: argparse.Namespace) -> Profile:
    processes, wanted, unwanted = (
        compile_globs(getattr(arguments, option))
        for option in ("process", "thread", "exclude_thread")
    )
    findings = Findings()

    def accepts(thread: Thread) -> bool:
        # As in `record`, ids and names are alternatives.
        is_process = thread.pid in arguments.pid or matches_process(processes, thread)
        if (arguments.pid or processes) and not is_process:
            return False
        for note in notes_on_cuts(thread, (*wanted, *unwanted), processes):
            findings.note(note)
        is_thread = thread.tid in arguments.tid or matches_thread(wanted, thread)
        is_wanted = is_thread or not (arguments.tid or wanted)
        return is_wanted and not matches_thread(unwanted, thread)

    narrowed = filters.keep_threads(profile, accepts)
    narrowed.notes += [note for note in findings.notes if note not in narrowed.notes]
    return narrowed


def _pattern(glob: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(printable(glob).replace("[", "[[]")))


def _thread_advice(threads: set[Thread]) -> str:
    names = sorted(
        {f"'{t.name}' in '{t.process}'" if t.process else f"'{t.name}'" for t in threads}
    )
    if not any(thread.name or thread.process for thread in threads):
        return "It names no threads. If it is a folded file that does, give --folded-prefix."
    more = f" and {len(names) - _MAX_NAMES_LISTED} more" if names[_MAX_NAMES_LISTED:] else ""
    return f"There are: {', '.join(names[:_MAX_NAMES_LISTED])}{more}"
