"""Finds the functions and lines at an address. Only the units that hold one are read."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from tidprof.debuginfo.libdw import Attribute, Die, Libdw
from tidprof.debuginfo.places import DwarfFunction, Position

# DW_AT_*
_NAME, _LANGUAGE, _COMP_DIR, _ABSTRACT_ORIGIN = 0x03, 0x13, 0x1B, 0x31
_DECL_FILE, _DECL_LINE, _SPECIFICATION, _CALL_FILE, _CALL_LINE = 0x3A, 0x3B, 0x47, 0x58, 0x59
_LINKAGE_NAME, _OLD_LINKAGE_NAME = 0x6E, 0x2007
# DW_TAG_*
_INLINED, _SUBPROGRAM, _NAMESPACE = 0x1D, 0x2E, 0x39
_BLOCKS = {0x0B, 0x25, 0x32}  # lexical, catch, try
_TYPES = {0x02, 0x13, 0x17}  # class, structure, union
# DW_LANG_*: C and assembly, where a name says all.
_UNSCOPED_LANGUAGES = {0x01, 0x02, 0x0C, 0x1D, 0x2C, 0x8001}

# Rust's iterators nest about 50 inlined calls.
MAX_DEPTH = 256
# An instance refers to a definition, and that to a declaration. LTO adds a step or two.
MAX_REFERENCES = 8


class _Ranges:
    """Entries by address. Where they overlap: the latest to start, then the first given."""

    def __init__(self, libdw: Libdw, dies: Iterable[Die]) -> None:
        rows = [(start, end, die) for die in dies for start, end in libdw.ranges(die)]
        # A linker leaves the functions that it discards at address 0, with their sizes.
        self.discarded_end = max((end for start, end, _ in rows if start == 0), default=0)
        self.rows = [row for row in reversed(rows) if 0 < row[0] < row[1]]
        self.rows.sort(key=lambda row: row[0])
        self._reach = list(accumulate((row[1] for row in self.rows), max))

    def at(self, address: int) -> Die | None:
        index = bisect_right(self.rows, address, key=lambda row: row[0]) - 1
        while index >= 0 and self._reach[index] > address:
            if self.rows[index][1] > address:
                return self.rows[index][2]
            index -= 1
        return None


class Dwarf:
    """Answers which functions and lines an address in one file stands for."""

    def __init__(self, libdw: Libdw) -> None:
        self._dw = libdw
        # All are keyed by an entry's position.
        self._functions_in: dict[int, _Ranges] = {}
        self._calls_in: dict[int, _Ranges] = {}
        self._children_of: dict[int, list[Die]] = {}
        self._definitions: dict[int, Die] = {}
        self._copies: dict[int, int] = {}
        self._paths: dict[tuple[int, bytes], bytes] = {}

    @cached_property
    def _units(self) -> _Ranges:
        return _Ranges(self._dw, self._dw.units())

    def is_readable(self) -> bool:
        return bool(self._units.rows)

    def positions(self, address: int) -> list[Position]:
        """From the function that has the frame to the innermost one inlined into it."""
        unit = self._units.at(address)
        if unit is None:
            return []
        functions, found = self._functions(unit), list[Position]()
        scope = functions.at(address)
        while scope is not None and (call := self._calls(scope).at(address)) is not None:
            if len(found) == MAX_DEPTH:
                return []
            file = self._file(self._dw.attribute(call, _CALL_FILE))
            line = self._dw.number(self._dw.attribute(call, _CALL_LINE))
            found.append(Position(self._definition(scope), file, line))
            scope = call
        file, line = self._dw.line_at(unit, address)
        if address < functions.discarded_end:  # libdw mixes their lines with the real ones
            file, line = b"", 0
        function = 0 if scope is None else self._definition(scope)
        return [*found, Position(function, self._path(unit.unit, file), line)]

    def function(self, key: int) -> DwarfFunction:
        dw, die = self._dw, self._definitions[key]
        linkage_name = dw.text(die, _LINKAGE_NAME) or dw.text(die, _OLD_LINKAGE_NAME)
        name, declared = dw.text(die, _NAME), die
        language = dw.number(dw.attribute(dw.unit_die(die.unit), _LANGUAGE))
        if language in _UNSCOPED_LANGUAGES:
            linkage_name = b""  # at most an internal alias, such as glibc's __GI_ names
        elif name and not linkage_name:
            scopes = self._scopes_around(die)
            name = b"::".join([*filter(None, map(self._scope_name, scopes)), name])
            if scopes and dw.attribute(die, _DECL_LINE) is None:  # a lambda: its type has the place
                declared = scopes[-1]
        file = self._file(dw.attribute(declared, _DECL_FILE))
        line = dw.number(dw.attribute(declared, _DECL_LINE))
        return DwarfFunction(linkage_name or name, file, line, self._copies.get(key, 0))

    def _functions(self, unit: Die) -> _Ranges:
        if unit.position not in self._functions_in:
            found = self._functions_in[unit.position] = _Ranges(self._dw, self._dw.functions(unit))
            for start, _, die in found.rows:
                self._copies[self._definition(die)] = start
        return self._functions_in[unit.position]

    def _calls(self, scope: Die) -> _Ranges:
        if scope.position not in self._calls_in:
            self._calls_in[scope.position] = _Ranges(self._dw, self._inlined_into(scope))
        return self._calls_in[scope.position]

    def _inlined_into(self, scope: Die) -> Iterator[Die]:
        blocks = [scope]
        while blocks:
            for die in self._dw.children(blocks.pop()):
                if (tag := self._dw.tag(die)) == _INLINED:
                    yield die
                elif tag in _BLOCKS:
                    blocks.append(die)

    def _definition(self, instance: Die) -> int:
        """Return a key that all of a function's copies in a unit share."""
        die = self._follow(instance, _ABSTRACT_ORIGIN)
        self._definitions[die.position] = die
        return die.position

    def _follow(self, die: Die, code: int) -> Die:
        for _ in range(MAX_REFERENCES):
            if (other := self._dw.reference(die, code)) is None:
                break
            die = other
        return die

    def _scopes_around(self, definition: Die) -> list[Die]:
        """Outermost first. Entries have no link to their parent, but lie in the tree's order."""
        wanted = self._follow(definition, _SPECIFICATION)
        scope, scopes = self._dw.unit_die(wanted.unit), list[Die]()
        while len(scopes) < MAX_DEPTH:
            if scope.position not in self._children_of:
                self._children_of[scope.position] = list(self._dw.children(scope))
            children = self._children_of[scope.position]
            index = bisect_right(children, wanted.position, key=lambda die: die.position) - 1
            if index < 0:
                break
            scope = children[index]
            if scope.position == wanted.position:
                return scopes
            scopes.append(scope)
        return []

    def _scope_name(self, scope: Die) -> bytes:
        tag, name = self._dw.tag(scope), self._dw.text(scope, _NAME)
        if tag == _NAMESPACE:
            return name or b"(anonymous namespace)"
        if tag in _TYPES:
            return name or b"{unnamed type}"
        return name if tag == _SUBPROGRAM else b""

    def _file(self, index: Attribute | None) -> bytes:
        if index is None:
            return b""
        name = self._dw.file_name(self._dw.unit_die(index.unit), self._dw.number(index))
        return self._path(index.unit, name)

    def _path(self, unit: int, name: bytes) -> bytes:
        """One spelling for a header, from whichever directory a unit was compiled in."""
        if name and (unit, name) not in self._paths:
            directory = self._dw.text(self._dw.unit_die(unit), _COMP_DIR)
            is_joined = name.startswith(directory + b"/")
            path = name if is_joined else posixpath.join(directory, name)
            self._paths[unit, name] = posixpath.normpath(path)
        return self._paths.get((unit, name), b"")
