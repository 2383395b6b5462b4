"""Globs for process and thread names, as automata that BPF can run too."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

# The kernel keeps this much of a name.
NAME_BYTES = 15
_STAR, _ANY = b"*?"


class Glob(NamedTuple):
    """A pattern for names, as an automaton that BPF can run too.

    State bit N means that N bytes of the pattern, stars aside, are matched.
    """

    text: bytes
    # For each byte, the states that it leads into.
    enter: tuple[int, ...]
    # The states at a star, which any byte leaves as they are.
    stay: int
    accept: int

    @property
    def is_long(self) -> bool:
        """Whether it needs more bytes than the kernel keeps of a name."""
        return self.accept > 1 << NAME_BYTES

    def matches(self, name: bytes) -> bool:
        return bool(self._states_after(name) & self.accept)

    def matches_once_cut(self, name: bytes) -> bool:
        """Whether a long pattern begins like a name that has all the bytes the kernel keeps."""
        return self.is_long and bool(self._states_after(name) >> NAME_BYTES & 1)

    def matches_names_from(self, start: bytes) -> bool | None:
        """For a name of which only the start is known. None if that depends on the rest."""
        states = self._states_after(start)
        if states & self.accept & self.stay:
            return True
        return None if states else False

    def cut(self, length: int = NAME_BYTES) -> "Glob":
        """Without what follows the first `length` bytes that are not stars."""
        ends = [index for index, symbol in enumerate(self.text) if symbol != _STAR]
        return compile_glob(self.text[: ends[length]]) if len(ends) > length else self

    def _states_after(self, name: bytes) -> int:
        states = 1
        for byte in name:
            states = states << 1 & self.enter[byte] | states & self.stay
        return states


@functools.lru_cache(maxsize=1024)
def compile_glob(pattern: bytes) -> Glob:
    enter, stay, matched = [0] * 256, 0, 0
    for symbol in pattern:
        if symbol == _STAR:
            stay |= 1 << matched
        else:
            matched += 1
            for byte in range(1, 256) if symbol == _ANY else (symbol,):
                enter[byte] |= 1 << matched
    return Glob(pattern, tuple(enter), stay, 1 << matched)


def compile_globs(patterns: Iterable[str]) -> tuple[Glob, ...]:
    """For patterns as the user typed them."""
    return tuple(compile_glob(pattern.encode(errors="surrogateescape")) for pattern in patterns)
