"""Globs for process and thread names, as automata that BPF can run too."""

from typing import NamedTuple

# The kernel keeps this much of a name.
NAME_BYTES = 15
_STAR, _ANY = b"*?"


class Glob(NamedTuple):
    """State bit N means that N bytes of the pattern, stars aside, are matched."""

    text: bytes
    was_cut: bool
    # For each byte, the states that it leads into.
    enter: tuple[int, ...]
    # The states at a star, which any byte leaves as they are.
    stay: int
    accept: int

    def matches(self, name: bytes) -> bool:
        states = 1
        for byte in name:
            states = states << 1 & self.enter[byte] | states & self.stay
        return bool(states & self.accept)


def compile_glob(pattern: bytes) -> Glob:
    enter, stay, matched, kept = [0] * 256, 0, 0, 0
    for symbol in pattern:
        if symbol == _STAR:
            stay |= 1 << matched
        elif matched == NAME_BYTES:
            break
        else:
            matched += 1
            for byte in range(1, 256) if symbol == _ANY else (symbol,):
                enter[byte] |= 1 << matched
        kept += 1
    return Glob(pattern[:kept], kept < len(pattern), tuple(enter), stay, 1 << matched)
