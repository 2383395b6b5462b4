"""What is on the screen: a snapshot, and the user's choices about it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

from tidprof.cli.top.rows import FunctionRow, ThreadRow, function_rows, gone_key, thread_rows
from tidprof.cli.top.window import Snapshot
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import Frame, Profile, Thread
from tidprof.profile.quality import total_quality

Row = TypeVar("Row", ThreadRow, FunctionRow)

# By column heading, the default first.
_THREAD_ORDERS: dict[str, Callable[[ThreadRow], Any]] = {
    "CPU": lambda row: (-row.cpu_ns, row.key),
    "RUNQ": lambda row: (-row.runqueue_ns, row.key),
    "TID": lambda row: (not row.key.tid, row.key.tid, row.key),
    "THREAD": lambda row: (row.name.casefold(), row.key),
}
_FUNCTION_ORDERS: dict[str, Callable[[FunctionRow], Any]] = {
    "SELF": lambda row: (-row.self_ns, -row.total_ns, row.key),
    "TOTAL": lambda row: (-row.total_ns, -row.self_ns, row.key),
    "FUNCTION": lambda row: (row.frame.function.casefold(), row.key),
}


class SortedRows(Generic[Row]):
    """A table's rows in the chosen order, with a filter and a cursor.

    The cursor stays with its row as the order changes, or at the top until it is moved.
    """

    def __init__(self, orders: Mapping[str, Callable[[Row], Any]]) -> None:
        self._orders: Mapping[str, Callable[[Row], Any]] = orders
        self.order = next(iter(orders))
        self.filter = ""
        self.rows: list[Row] = []
        self.chosen: Hashable = None
        self.cursor = 0
        self._first_shown = 0
        self._height = 1

    def fill(self, rows: list[Row], pinned: int = 0) -> None:
        self.rows = rows[:pinned] + sorted(rows[pinned:], key=self._orders[self.order])
        self.cursor = next((n for n, row in enumerate(self.rows) if row.key == self.chosen), 0)

    def move(self, rows: int = 0, pages: int = 0) -> None:
        if self.rows:
            wanted = self.cursor + rows + pages * self._height
            self.cursor = min(max(wanted, 0), len(self.rows) - 1)
            self.chosen = self.rows[self.cursor].key

    def sort_by_next(self) -> None:
        names = list(self._orders)
        self.order = names[(names.index(self.order) + 1) % len(names)]

    def scroll(self, height: int) -> range:
        """The positions of the rows to show, moved no further than the cursor requires."""
        self._height = max(height, 1)
        first = min(self._first_shown, self.cursor, max(len(self.rows) - height, 0))
        first = self._first_shown = max(first, self.cursor - self._height + 1)
        return range(first, min(first + height, len(self.rows)))


class View:
    """The snapshot on show, with the chosen rows, order and filters."""

    def __init__(self, snapshot: Snapshot, frames: FrameOptions) -> None:
        self.frames = frames
        self.threads = SortedRows(_THREAD_ORDERS)
        self.functions = SortedRows(_FUNCTION_ORDERS)
        self.focus: SortedRows[ThreadRow] | SortedRows[FunctionRow] = self.threads
        # The chain of calls whose callers are listed, from the innermost function outwards.
        self.callees: list[Frame] = []
        self._filters_left: list[str] = []
        self.snapshot, self.quality = snapshot, total_quality(snapshot.profile)
        self.show(snapshot)

    @property
    def thread(self) -> ThreadRow:
        return self.threads.rows[self.threads.cursor]

    def show(self, snapshot: Snapshot) -> None:
        """Also call it with the same snapshot, after any choice has changed."""
        if snapshot is not self.snapshot:
            self.snapshot, self.quality = snapshot, total_quality(snapshot.profile)
        rows, chosen = thread_rows(self.snapshot, self.threads.filter), self.threads.chosen
        if isinstance(chosen, Thread) and chosen.tid > 0 and chosen not in self.snapshot.present:
            self.threads.chosen = gone_key(chosen)
        self.threads.fill(rows, pinned=1)
        # As it would be saved.
        self.profile: Profile = self.frames.for_files(self.snapshot.profile_of(self.thread.threads))
        shown = self.frames.for_people(self.profile)
        self.hides_interpreter = shown is not self.profile
        self.functions.fill(function_rows(shown, self.callees, self.functions.filter))

    def switch_frames(self) -> None:
        """Show or hide the interpreter's frames. A chain of callers does not carry over."""
        self.frames = replace(self.frames, all_frames=not self.frames.all_frames)
        self.callees.clear()
        self._filters_left.clear()

    def switch_focus(self) -> None:
        self.focus = self.functions if self.focus is self.threads else self.threads

    def enter(self) -> None:
        """From a thread to its functions, and from a function to its callers."""
        if self.focus is self.threads:
            self.switch_focus()
        elif self.functions.rows:
            self.callees.append(self.functions.rows[self.functions.cursor].frame)
            self._filters_left.append(self.functions.filter)
            self.functions.chosen, self.functions.filter = None, ""

    def back(self) -> None:
        if self.focus.filter:
            self.focus.filter = ""
        elif self.focus is self.functions and self.callees:
            self.functions.chosen = self.callees.pop().identity
            self.functions.filter = self._filters_left.pop()
        else:
            self.focus = self.threads
