"""What `tidprof dump --tasks` adds: the suspended tasks, with equal stacks shown once."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from tidprof.formats.dump import frame_entry, stack_lines
from tidprof.formats.labels import visible
from tidprof.profile.quality import plural
from tidprof.profile.suspended import Task

# A server may have thousands in one place. The JSON lists them all.
_MAX_NAMED = 8


def text_lines(tasks: list[Task]) -> Iterator[Text]:
    if not tasks:
        yield Text("No asyncio task or goroutine is suspended.")
    for (pid, kind), own in groupby(_grouped(tasks), lambda group: group[0][:2]):
        groups = list(own)
        yield Text(f"Suspended in process {pid}: {plural(sum(map(len, groups)), kind)}", "bold")
        for group in groups:
            yield Text()
            for task in group[:_MAX_NAMED]:
                yield Text.assemble((visible(task.name), "bold"), f": awaits {task.awaits}")
            if rest := group[_MAX_NAMED:]:
                yield Text(f"and {len(rest):,} more", "bold")
            yield from stack_lines(reversed(group[0].stack.frames), group[0].stack.cut)
        yield Text()


def json_entries(tasks: list[Task]) -> list[dict[str, object]]:
    return [
        {
            "pid": group[0].pid,
            "kind": group[0].kind,
            "tasks": [{"name": task.name, "awaits": task.awaits} for task in group],
            "cut": group[0].stack.cut,
            "frames": list(map(frame_entry, reversed(group[0].stack.frames))),
        }
        for group in _grouped(tasks)
    ]


def _grouped(tasks: list[Task]) -> list[list[Task]]:
    """As with threads, the largest groups come last. A shorter number comes before a longer."""
    groups: defaultdict[object, list[Task]] = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (len(task.name), task.name)):
        groups[task.pid, task.kind, task.stack].append(task)
    return sorted(groups.values(), key=lambda group: (group[0][:2], len(group)))
