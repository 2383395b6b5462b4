"""The one rule by which patterns choose threads and processes, live or in a saved profile.

A pattern is matched against every name that is known to be whole. It is cut to the kernel's 15
bytes only for a name of that length, and only if there is no other name to go by.
"""

import fnmatch
from collections.abc import Iterable, Iterator

from tidprof.profile.model import Thread
from tidprof.profile.text import original_bytes, printable
from tidprof.targets.globs import NAME_BYTES, Glob


def matches_thread(globs: Iterable[Glob], thread: Thread) -> bool:
    return any(
        _matches(glob, thread.name, thread.kernel_name) or _matches_cut_thread(glob, thread)
        for glob in globs
    )


def matches_process(globs: Iterable[Glob], thread: Thread) -> bool:
    return any(
        _matches(glob, thread.process, thread.executable) or _matches_cut_process(glob, thread)
        for glob in globs
    )


def notes_on_cuts(
    thread: Thread, thread_globs: Iterable[Glob], process_globs: Iterable[Glob]
) -> Iterator[str]:
    """A sentence for each pattern that matches only once it is cut, and so perhaps wrongly."""
    for glob in thread_globs:
        if _matches_cut_thread(glob, thread):
            yield _note("thread", glob, thread.name)
    for glob in process_globs:
        if _matches_cut_process(glob, thread) and not _matches(glob, "", thread.executable):
            yield _note("process", glob, thread.process)


def if_informative(other_name: str, name: str) -> str:
    """A second name is worth keeping if it differs, or shows that the first was not cut."""
    return other_name if other_name != name or _is_full_length(name) else ""


def _matches(glob: Glob, name: str, other_name: str) -> bool:
    # BPF takes ? for one byte, and people take it for one character.
    as_text = printable(glob.text).replace("[", "[[]")
    return any(
        fnmatch.fnmatchcase(each, as_text) or glob.matches(original_bytes(each))
        for each in ((name, other_name) if other_name else (name,))
    )


def _matches_cut_thread(glob: Glob, thread: Thread) -> bool:
    return not thread.kernel_name and _matches_once_cut(glob, thread.name)


def _matches_cut_process(glob: Glob, thread: Thread) -> bool:
    is_known_whole = original_bytes(thread.executable).startswith(original_bytes(thread.process))
    return not is_known_whole and _matches_once_cut(glob, thread.process)


def _matches_once_cut(glob: Glob, name: str) -> bool:
    return glob.is_long and _is_full_length(name) and glob.matches_once_cut(original_bytes(name))


def _is_full_length(name: str) -> bool:
    return len(original_bytes(name)) == NAME_BYTES


def _note(noun: str, glob: Glob, name: str) -> str:
    return (
        f"'{printable(glob.text)}' is ambiguous: it matches every {noun} called '{name}', since "
        f"the kernel keeps only {NAME_BYTES} bytes of a name, and there is no longer one to read."
    )
