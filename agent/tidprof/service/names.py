"""The names that processes and threads go by in labels, and choosing threads by them."""

import fnmatch
import functools
import re
from dataclasses import dataclass

from tidprof.export.labels import visible
from tidprof.profile.model import Thread
from tidprof.profile.text import printable
from tidprof.targets.globs import compile_glob

# The first branch passes over the escapes that `printable` writes.
_SEPARATE_NUMBER = r"(\\x[0-9a-f]{2})|(?<![^-_#/:=\s(\[])\d+(?![A-Za-z\d])"
_IN_PROCESS = re.compile(_SEPARATE_NUMBER, re.ASCII)
_IN_THREAD = re.compile(_SEPARATE_NUMBER + r"|\d+$", re.ASCII)


@dataclass(frozen=True, slots=True)
class Naming:
    fold_numbers: bool = True
    rules: tuple[tuple[str, str], ...] = ()

    def process_label(self, process: str) -> str:
        return self._fold(_IN_PROCESS, process)

    def thread_label(self, process: str, thread: str) -> str:
        for glob, label in self.rules:
            if matches(glob, thread):
                return label
        # A thread that was never named has its program's name, whose "3" in "python3" must stay.
        return self._fold(_IN_PROCESS if thread == process else _IN_THREAD, thread)

    def _fold(self, numbers: re.Pattern[str], name: str) -> str:
        return visible(numbers.sub(lambda m: m[1] or "*", name) if self.fold_numbers else name)


class ThreadFilter:
    """A request's `thread=`: globs on a thread's name, or its label in the metrics."""

    def __init__(self, globs: tuple[str, ...], naming: Naming) -> None:
        self._globs, self._naming = globs, naming
        self._verdicts: dict[tuple[str, str], bool] = {}

    def accepts(self, thread: Thread) -> bool:
        if not self._globs:
            return True
        names = thread.process, thread.name
        verdict = self._verdicts.get(names)
        if verdict is None:
            verdict = self._verdicts[names] = self._naming.thread_label(
                *names
            ) in self._globs or any(matches(glob, thread.name) for glob in self._globs)
        return verdict


def matches(glob: str, name: str) -> bool:
    """`name` is printable text. A glob too long for the kernel's names is cut, as in a target."""
    return any(fnmatch.fnmatchcase(name, spelling) for spelling in _spellings(glob))


@functools.lru_cache(maxsize=1024)
def _spellings(glob: str) -> set[str]:
    cut = compile_glob(glob.encode()).text
    return {printable(text).replace("[", "[[]") for text in (glob, cut)}
