"""What `tidprof dump` prints: each thread's stack, with equal ones shown once."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from rich.text import Text

from tidprof.formats.labels import cut_label, process_label, thread_name, visible
from tidprof.formats.summary import describe_thread
from tidprof.formats.terminal_text import KIND_STYLES
from tidprof.profile.model import CodeKind, Frame, Profile, Thread
from tidprof.profile.quality import plural
from tidprof.profile.waits import WAIT_CAUSES, WAIT_KINDS, cause_of, wait_of

# Rises only when a key is removed or changes its meaning.
VERSION = 1
# The order in which stacks are shown.
_STATES = ("running", "waiting_for_cpu", "uninterruptible", "stopped", "sleeping", "unknown")


class Group(NamedTuple):
    """Threads of one process that are at the same place."""

    threads: list[Thread]
    state: str
    # From the innermost outwards.
    frames: tuple[Frame, ...]
    cut: str
    # The name of the frame that says what they wait for, if there is one.
    cause: str


def group_threads(profile: Profile, stopped: Collection[int]) -> list[Group]:
    """`stopped` has the ids of the threads that a signal or a debugger holds."""
    groups: dict[object, Group] = {}
    for thread, stack in sorted(profile.stacks, key=lambda key: key[0]):
        frames = tuple(f for f in reversed(stack.frames) if f.kind is not CodeKind.WAITING)
        state = WAIT_KINDS.get(wait_of(stack), "running" if frames else "unknown")
        state = "stopped" if thread.tid in stopped else state
        cause = cause_of(stack)
        key = thread.pid, state, cause, stack.cut, tuple(map(_frame_parts, frames))
        groups.setdefault(key, Group([], state, frames, stack.cut, cause)).threads.append(thread)
    # What hangs is seldom a whole pool, so the largest groups come last.
    return sorted(
        groups.values(), key=lambda g: (g.threads[0].pid, _STATES.index(g.state), len(g.threads))
    )


def text_lines(groups: list[Group]) -> Iterator[Text]:
    processes: defaultdict[int, list[Group]] = defaultdict(list)
    for group in groups:
        processes[group.threads[0].pid].append(group)
    for pid, own in processes.items():
        count = plural(sum(len(group.threads) for group in own), "thread")
        yield Text(f"Process {pid}: {process_label(own[0].threads[0])}, {count}", "bold")
        for group in own:
            yield Text()
            yield from _group_lines(group)
        yield Text()


def render_json(groups: list[Group], profile: Profile, more: Mapping[str, object]) -> bytes:
    stacks = [
        {
            "threads": list(map(describe_thread, group.threads)),
            "state": group.state,
            "waiting_for": WAIT_CAUSES.get(group.cause, ""),
            "cut": group.cut,
            "frames": list(map(frame_entry, group.frames)),
        }
        for group in groups
    ]
    dump = {
        "version": VERSION,
        "unix_seconds": profile.start_ns / 1e9,
        "stacks": stacks,
        **more,
        "notes": profile.notes,
    }
    return (json.dumps(dump, indent=2, ensure_ascii=False) + "\n").encode()


def _group_lines(group: Group) -> Iterator[Text]:
    state = group.state.replace("_", " ").replace("cpu", "CPU")
    state += group.cause and f", {group.cause.strip('[]')}"
    for thread in group.threads:
        yield Text.assemble((thread_name(thread), "bold"), f" (tid {thread.tid}): {state}")
    yield from stack_lines(group.frames, group.cut)


def stack_lines(innermost_first: Iterable[Frame], cut: str) -> Iterator[Text]:
    for frame in innermost_first:
        function, place = _frame_parts(frame)
        yield Text.assemble("    ", (function, KIND_STYLES[frame.kind]), (place, "dim"))
    if cut:
        yield Text(f"    {cut_label(cut)}", "red")


def _frame_parts(frame: Frame) -> tuple[str, str]:
    if frame.file:
        place = f"{frame.file}:{frame.line}" if frame.line else frame.file
    else:
        place = frame.module_label.strip("[]") if frame.named else ""
    return visible(frame.function), f" ({place})" if place else ""


def frame_entry(frame: Frame) -> dict[str, object]:
    return {
        "function": frame.function,
        "file": frame.file,
        "line": frame.line,
        "module": frame.module_label,
        "kind": frame.kind.value,
        "inlined": frame.inlined,
    }
