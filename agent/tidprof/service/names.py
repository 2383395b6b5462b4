"""The names that processes and threads go by in labels, and choosing threads by them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tidprof.formats.labels import visible
from tidprof.profile.model import Thread
from tidprof.targets.container_choice import ANY_CONTAINER, ContainerChoice
from tidprof.targets.globs import compile_globs
from tidprof.targets.matching import matches_thread, notes_on_cuts

_MAX_LABEL_LENGTH = 256
# The first branch passes over the escapes that `printable` writes.
_SEPARATE_NUMBER = r"(\\x[0-9a-f]{2})|(?<![^-_#/:=\s(\[])\d+(?![A-Za-z\d])"
_IN_PROCESS = re.compile(_SEPARATE_NUMBER, re.ASCII)
_IN_THREAD = re.compile(_SEPARATE_NUMBER + r"|\d+$", re.ASCII)


@dataclass(frozen=True, slots=True)
class Naming:
    """Turns the names of processes and threads into label values."""

    fold_numbers: bool = True
    rules: tuple[tuple[str, str], ...] = ()

    def labels(self, thread: Thread) -> tuple[str, ...]:
        """Its process's and its own, and then its container's three if it has those."""
        container = thread.container_name if thread.container else ()
        return self.process_label(thread.process), self.thread_label(thread), *container

    def process_label(self, process: str) -> str:
        return self._fold(_IN_PROCESS, process)

    def thread_label(self, thread: Thread) -> str:
        for glob, label in self.rules:
            if matches_thread(compile_globs([glob]), thread):
                return label
        # A thread that was never named has its program's name, whose "3" in "python3" must stay.
        numbers = _IN_PROCESS if thread.name == thread.process else _IN_THREAD
        return self._fold(numbers, thread.name)[:_MAX_LABEL_LENGTH]

    def _fold(self, numbers: re.Pattern[str], name: str) -> str:
        return visible(numbers.sub(lambda m: m[1] or "*", name) if self.fold_numbers else name)


class ThreadFilter:
    """A request's `thread=`: globs on a thread's name, or its label in the metrics.

    The thread must also be in one of the request's containers, if it names any.
    """

    def __init__(
        self, globs: tuple[str, ...], naming: Naming, containers: ContainerChoice = ANY_CONTAINER
    ) -> None:
        self._texts, self._naming, self.containers = globs, naming, containers
        self._verdicts: dict[Thread, bool] = {}

    def accepts(self, thread: Thread) -> bool:
        if not (self._texts or self.containers):
            return True
        thread = names_of(thread)
        if thread not in self._verdicts:
            has_label = not self._texts or self._naming.thread_label(thread) in self._texts
            has_name = has_label or matches_thread(compile_globs(self._texts), thread)
            self._verdicts[thread] = has_name and self.containers.accepts(thread.container_name)
        return self._verdicts[thread]

    def label_of(self, thread: Thread) -> str:
        return self._naming.thread_label(thread)

    def unmatched(self, threads: Iterable[Thread]) -> list[str]:
        """The patterns that match none of these."""
        names = set(map(names_of, threads)) if self._texts else set()
        singles = {text: ThreadFilter((text,), self._naming) for text in self._texts}
        return [text for text, single in singles.items() if not any(map(single.accepts, names))]

    def notes(self, threads: Iterable[Thread]) -> list[str]:
        globs = compile_globs(self._texts)
        notes = {
            note for each in set(map(names_of, threads)) for note in notes_on_cuts(each, globs, ())
        }
        return sorted(notes)


def names_of(thread: Thread) -> Thread:
    """Without what labels do not depend on."""
    names = thread.process, thread.name, thread.kernel_name
    return Thread(0, 0, *names, "", "", thread.namespace, thread.pod, thread.container)
