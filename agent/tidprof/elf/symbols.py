"""Finds the code symbol that holds an address. Names stay in the file until they are wanted."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidprof.elf.file import SHF_EXECINSTR
from tidprof.elf.symbol_entries import (
    STT_FUNC,
    STT_GNU_IFUNC,
    STT_NOTYPE,
    SymbolEntries,
    in_real_section,
)

# Identical-code folding can give one function thousands of names. Only this many are compared.
MAX_ALIASES = 32

_BINDING_RANKS = {1: 0, 2: 1}  # global, weak, then the rest
_CODE_SYMBOL = np.dtype([("start", "u8"), ("size", "u4"), ("name", "u4"), ("info", "u1")])


class Symbol(NamedTuple):
    name: bytes
    start: int
    size: int
    # "symtab", "dynsym", "debug_file", "minidebuginfo", "gopclntab" or "plt"
    source: str


class Candidate(NamedTuple):
    """A symbol that could name an address. The lowest rank is the best."""

    rank: tuple[int, ...]
    symbol: Symbol


class SymbolTable:
    """The code symbols of one table, sorted by address, in 25 bytes each."""

    def __init__(self, entries: SymbolEntries, source: str) -> None:
        self._entries = entries
        self._source = source
        parts = [_code_symbols(entries, chunk) for chunk in entries.chunks()]
        found = np.concatenate([np.empty(0, _CODE_SYMBOL), *parts])
        del parts
        order = np.argsort(found["start"], kind="stable")
        self._starts, self._sizes = found["start"][order], found["size"][order]
        self._names, self._infos = found["name"][order], found["info"][order]
        # The furthest end so far: no symbol before the first that reaches an address holds it.
        self._reach = np.maximum.accumulate(self._starts + self._sizes)

    def holding(self, address: int) -> list[Candidate]:
        """Return the innermost symbols whose size covers `address`."""
        key = np.uint64(address)
        first = int(self._reach.searchsorted(key, "right"))
        last = int(self._starts.searchsorted(key, "right"))
        holds = key - self._starts[first:last] < self._sizes[first:last]
        positions = first + np.flatnonzero(holds)
        if len(positions) > 1:
            positions = positions[self._starts[positions] == self._starts[positions[-1]]]
            positions = positions[self._sizes[positions] == self._sizes[positions].min()]
        return self._candidates(positions)

    def preceding(self, address: int) -> list[Candidate]:
        """Return the symbols, of any size, with the nearest start at or below `address`."""
        last = int(self._starts.searchsorted(np.uint64(address), "right"))
        first = int(self._starts.searchsorted(self._starts[last - 1])) if last else 0
        return self._candidates(np.arange(first, last))

    def _candidates(self, positions: NDArray[np.intp]) -> list[Candidate]:
        candidates = []
        for position in positions[-MAX_ALIASES:].tolist():  # tables list their globals last
            versioned = self._entries.name_at(int(self._names[position]))
            name, at_sign, version = versioned.partition(b"@")
            if not name or name.startswith((b"$x", b"$d")):  # arm64 marks code and data so
                continue
            start, size = int(self._starts[position]), int(self._sizes[position])
            binding, kind = divmod(int(self._infos[position]), 16)
            rank = (
                -start,
                size,
                kind == STT_NOTYPE,
                len(name) - len(name.lstrip(b"_")),
                _BINDING_RANKS.get(binding, 2),
                bool(at_sign) and not version.startswith(b"@"),  # kept only for old programs
                len(name),
            )
            candidates.append(Candidate(rank, Symbol(name, start, size, self._source)))
        return candidates


def best_symbol(candidates: Iterable[Candidate]) -> Symbol | None:
    """Choose the innermost symbol and, among its aliases, the name that its callers write."""
    best = min(candidates, key=lambda found: (found.rank, found.symbol.name), default=None)
    return best.symbol if best else None


def _code_symbols(entries: SymbolEntries, chunk: NDArray[np.void]) -> NDArray[np.void]:
    starts, kinds = entries.addresses(chunk), chunk["info"] & 15
    # Assembly often leaves out the type. Markers such as `etext` lie past their section's end.
    code_ends = [
        min(section.address + section.size, 1 << 63) if section.flags & SHF_EXECINSTR else 0
        for section in entries.elf.sections
    ]
    is_in_code = starts < np.array([*code_ends, 0], np.uint64).take(chunk["section"], mode="clip")
    is_code = (kinds == STT_FUNC) | (kinds == STT_GNU_IFUNC) | ((kinds == STT_NOTYPE) & is_in_code)
    keep = is_code & in_real_section(chunk) & (chunk["size"] <= 0xFFFFFFFF)
    keep &= starts + chunk["size"] >= starts
    found = np.empty(np.count_nonzero(keep), _CODE_SYMBOL)
    found["start"] = starts[keep]
    for field in ("size", "name", "info"):
        found[field] = chunk[field][keep]
    return found
