"""What the agent learns about its inputs while it reads them."""

from collections import Counter
from dataclasses import dataclass, field

# A service meets new processes for ever, and nobody reads more notes than this. The first about
# each kind of problem is kept all the same.
MAX_NOTES = 100


@dataclass(slots=True)
class Findings:
    """Collects the sources of names, the problems and the notes for the user.

    Shared by everything that reads a target. The public fields are those of `Profile`.
    """

    sources: set[str] = field(default_factory=set)
    problems: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    _kinds_noted: set[str] = field(default_factory=set)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(text)

    def problem(self, kind: str, note: str = "") -> None:
        """Count one bad input. `kind` is a fixed snake_case word, fit for a metric label."""
        self.problems[kind] += 1
        if note and kind not in self._kinds_noted and note not in self.notes:
            self._kinds_noted.add(kind)
            self.notes.append(note)
        elif note:
            self.note(note)
