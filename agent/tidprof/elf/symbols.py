"""Finds the code symbol that holds an address. Names stay in the file until they are wanted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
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
from tidprof.support.bounded_cache import BoundedCache

# Identical-code folding can give one function thousands of names. Only this many are compared.
MAX_ALIASES = 32
# A symbol is not looked for behind more than this many that lie within it.
MAX_NESTED = 1 << 16
_MAX_KNOWN = 2048

_STB_LOCAL = 0
_BINDING_RANKS = {1: 0, 2: 1}  # global, weak, then the rest
_CODE_SYMBOL = np.dtype([("start", "u8"), ("size", "u4"), ("name", "u4"), ("info", "u1")])


class Symbol(NamedTuple):
    """A named range of a file's code."""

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
        starts, sizes = found["start"][order], found["size"][order]
        # For one address, bisect on a plain view takes a tenth of the time that numpy does.
        self._starts, self._sizes = starts.data, sizes.data
        self._names, self._infos = found["name"][order].data, found["info"][order].data
        # The furthest end so far: no symbol before the first that reaches an address holds it.
        self._reach = np.maximum.accumulate(starts + sizes).data
        # Stripping may take the local symbols and leave the others.
        self.has_local_code = source != "dynsym" and bool((found["info"] >> 4 == _STB_LOCAL).any())
        self._known = BoundedCache[tuple[int, ...], list[Candidate]](_MAX_KNOWN)

    def holding(self, address: int) -> list[Candidate]:
        """Return the innermost symbols whose size covers `address`."""
        starts, sizes = self._starts, self._sizes
        last = bisect_right(starts, address)
        if last < 2 or self._reach[last - 2] <= address:
            # As nearly always, no symbol but the nearest reaches this far.
            is_inside = last and address - starts[last - 1] < sizes[last - 1]
            return self._candidates([last - 1]) if is_inside else []
        nearby = range(max(bisect_right(self._reach, address), last - MAX_NESTED), last)
        positions = [at for at in nearby if address - starts[at] < sizes[at]]
        if len(positions) > 1:
            innermost = max((starts[at], -sizes[at]) for at in positions)
            positions = [at for at in positions if (starts[at], -sizes[at]) == innermost]
        return self._candidates(positions)

    def preceding(self, address: int) -> list[Candidate]:
        """Return the symbols, of any size, with the nearest start at or below `address`."""
        last = bisect_right(self._starts, address)
        first = bisect_left(self._starts, self._starts[last - 1]) if last else 0
        return self._candidates(range(first, last))

    def next_start(self, address: int, limit: int) -> int:
        """Return the first start of a symbol above `address`, or `limit` if that is lower."""
        position = bisect_right(self._starts, address)
        return min(self._starts[position], limit) if position < len(self._starts) else limit

    def _candidates(self, positions: Sequence[int]) -> list[Candidate]:
        key = tuple(positions[-MAX_ALIASES:])  # tables list their globals last
        known = self._known.find(key)
        return self._known.put(key, self._read_candidates(key)) if known is None else known

    def _read_candidates(self, positions: Sequence[int]) -> list[Candidate]:
        candidates = []
        for position in positions:
            versioned = self._entries.name_at(self._names[position])
            name, at_sign, version = versioned.partition(b"@")
            if not name or name.startswith((b"$x", b"$d")):  # arm64 marks code and data so
                continue
            start, size = self._starts[position], self._sizes[position]
            binding, kind = divmod(self._infos[position], 16)
            rank = (
                -start,
                size,
                kind == STT_NOTYPE,
                len(name) - len(name.lstrip(b"_")),
                _BINDING_RANKS.get(binding, 2),
                bool(at_sign) and not version.startswith(b"@"),  # kept only for old programs
                len(name),
            )
            symbol = Symbol(name, start, size, self._source)
            candidates.append(Candidate(rank, symbol))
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
