"""Entries that rename code which is still there, and so must not replace it."""

from collections.abc import Callable

from tidprof.jit.ranges import ORDER, START, Entries

# V8 logs each asm.js module function at the address of this builtin, which they all share.
_SHARED_BUILTIN = b"Builtin:InstantiateAsmJs"


class Aliases:
    """Recognises the entries that only give a second name to some code."""

    def __init__(self) -> None:
        self._builtin: tuple[int, int] | None = None

    def drop(
        self, entries: Entries, data: bytes, offset: int, name_of: Callable[[int], bytes]
    ) -> Entries:
        """Filter `entries`, which were parsed from `data`, found at `offset` in the file.

        `name_of` gives the name of the entry with the given ORDER.
        """
        if self._builtin is None and (found := data.find(_SHARED_BUILTIN)) >= 0:
            index = entries[ORDER].searchsorted(offset + found, "right") - 1
            if index >= 0 and name_of(entries.item(ORDER, index)) == _SHARED_BUILTIN:
                self._builtin = entries.item(START, index), entries.item(ORDER, index)
        if self._builtin is None:
            return entries
        start, order = self._builtin
        return entries.compress((entries[START] != start) | (entries[ORDER] <= order), axis=1)
