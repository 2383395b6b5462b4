"""Remembers where answers were given, to tell the caller when they stop holding."""

import numpy as np

from tidprof.jit.ranges import END, START, Cover, Entries, as_entries

# Every change is compared with all of these, so beyond this they are all withdrawn instead.
MAX_ANSWERS = 16384
# Withdrawing everything is cheaper than sorting a larger change for each sample.
MAX_CHANGES = 4096


class Answers:
    """The address ranges for which the code map has given names."""

    def __init__(self) -> None:
        self._given: set[tuple[int, int]] = set()
        self._ranges = as_entries([], 2)
        self._unsorted: list[tuple[int, int]] = []
        self._withdrawn: set[tuple[int, int]] = set()

    @property
    def has_withdrawn(self) -> bool:
        return bool(self._withdrawn)

    def add(self, start: int, end: int) -> None:
        if (start, end) not in self._given:
            if len(self._given) >= MAX_ANSWERS:
                self.withdraw_all()
            self._given.add((start, end))
            self._unsorted.append((start, end))

    def add_for_one_sample(self, start: int, end: int) -> None:
        self._withdrawn.add((start, end))

    def withdraw(self, changed: Entries) -> None:
        """Withdraw the answers that share an address with any of the ranges."""
        if not self._given:
            return
        if changed.shape[1] > MAX_CHANGES:
            self.withdraw_all()
            return
        if self._unsorted:
            self._ranges = np.concatenate((self._ranges, as_entries(self._unsorted, 2)), axis=1)
            self._unsorted = []
        touched = Cover.of(changed).touches(self._ranges[START], self._ranges[END])
        if touched.any():
            gone = set(zip(*self._ranges[:, touched].tolist(), strict=True))
            self._given -= gone
            self._withdrawn |= gone
            self._ranges = self._ranges.compress(~touched, axis=1)

    def withdraw_all(self) -> None:
        self._withdrawn |= self._given
        self._given, self._ranges, self._unsorted = set(), as_entries([], 2), []

    def take_withdrawn(self) -> list[tuple[int, int]]:
        withdrawn, self._withdrawn = sorted(self._withdrawn), set()
        return withdrawn
