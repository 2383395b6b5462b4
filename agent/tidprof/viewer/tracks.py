"""Sorts a page's threads into tracks. A track is one thread, or a whole crowd of namesakes."""

from collections.abc import Iterable, Iterator

from tidprof.formats.labels import shown_names, visible
from tidprof.profile.model import Thread

# Threads that share a name can be picked singly up to this many; a crowd is only one entry.
MAX_LISTED_NAMESAKES = 16


def namesakes(threads: Iterable[Thread]) -> dict[tuple[str, str], list[Thread]]:
    found: dict[tuple[str, str], list[Thread]] = {}
    for thread in threads:
        found.setdefault(shown_names(thread), []).append(thread)
    return found


def tracks_of(
    threads: set[Thread], idle: set[Thread]
) -> tuple[list[dict[str, object]], dict[Thread, int]]:
    """The groups of namesakes, and each thread's track. Those are numbered in the groups' order."""
    groups: list[dict[str, object]] = []
    track_of: dict[Thread, int] = {}
    tracks = 0
    for process, name, members in _groups(threads, idle):
        is_crowd = len(members) > MAX_LISTED_NAMESAKES
        listed = members[:1] if is_crowd else members
        for index, thread in enumerate(members):
            track_of[thread] = tracks if is_crowd else tracks + index
        tracks += len(listed)
        groups.append(
            {
                "process": process,
                "name": name,
                "plain": [visible(members[0].process), visible(members[0].name)],
                "count": len(members),
                "tids": [None if is_crowd else thread.tid for thread in listed],
                "idle": [thread in idle for thread in listed],
            }
        )
    return groups, track_of


def _groups(threads: set[Thread], idle: set[Thread]) -> Iterator[tuple[str, str, list[Thread]]]:
    """The idle part of a crowd is a group of its own, so that it can be hidden."""
    for (process, name), members in namesakes(sorted(threads)).items():
        busy = [thread for thread in members if thread not in idle]
        if len(members) > MAX_LISTED_NAMESAKES and 0 < len(busy) < len(members):
            yield process, name, busy
            yield process, f"{name}, idle", [thread for thread in members if thread in idle]
        else:
            yield process, name, members
