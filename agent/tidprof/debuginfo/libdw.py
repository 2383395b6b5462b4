"""The part of elfutils' libdw that is used, through ctypes. Only the child calls it."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_ssize_t, c_uint, c_uint64, c_void_p
from functools import cached_property
from typing import Any

_FOR_READING = 0
_CONTINUE = 0


class Die(ctypes.Structure):
    """A debugging information entry. Its position in memory identifies it."""

    position: int
    unit: int
    _fields_ = [("position", c_void_p), ("unit", c_void_p), ("_private", c_void_p * 2)]


class Attribute(ctypes.Structure):
    """libdw's Dwarf_Attribute: one property of an entry."""

    unit: int
    _fields_ = [("_code_and_form", c_uint * 2), ("_value", c_void_p), ("unit", c_void_p)]


_Visitor = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
_P = c_void_p
# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "begin": (_P, c_int, c_int),
    "setalt": (None, _P, _P),
    "get_units": (c_int, _P, _P, _P, _P, _P, _P, _P),
    "cu_die": (_P, _P, _P, _P, _P, _P, _P, _P, _P),
    "getfuncs": (c_ssize_t, _P, _Visitor, _P, c_ssize_t),
    "child": (c_int, _P, _P),
    "siblingof": (c_int, _P, _P),
    "tag": (c_int, _P),
    "ranges": (c_ssize_t, _P, c_ssize_t, _P, _P, _P),
    "attr": (_P, _P, c_uint, _P),
    "attr_integrate": (_P, _P, c_uint, _P),
    "formstring": (c_char_p, _P),
    "formudata": (c_int, _P, _P),
    "formref_die": (_P, _P, _P),
    "getsrcfiles": (c_int, _P, _P, _P),
    "filesrc": (c_char_p, _P, c_size_t, _P, _P),
    "getsrc_die": (_P, _P, c_uint64),
    "lineno": (c_int, _P, _P),
    "linesrc": (c_char_p, _P, _P, _P),
}


class Libdw:
    """One file's DWARF, opened with libdw."""

    def __init__(self, descriptor: int, supplement: int | None) -> None:
        """Raises OSError if the host has no libdw. The files are not read yet."""
        self._dw = ctypes.CDLL("libdw.so.1")
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(self._dw, f"dwarf_{name}")
            function.restype, function.argtypes = result, arguments
        self._descriptor = descriptor
        self._supplement = supplement

    @cached_property
    def _file(self) -> int | None:
        file: int | None = self._dw.dwarf_begin(self._descriptor, _FOR_READING)
        if file and self._supplement is not None:
            self._dw.dwarf_setalt(file, self._dw.dwarf_begin(self._supplement, _FOR_READING))
        return file

    def units(self) -> Iterator[Die]:
        unit, die, get = c_void_p(), Die(), self._dw.dwarf_get_units
        while get(self._file, unit, byref(unit), None, None, byref(die), None) == 0:
            if die.position:
                yield Die.from_buffer_copy(die)

    def unit_die(self, unit: int) -> Die:
        die = Die()
        self._dw.dwarf_cu_die(unit, byref(die), None, None, None, None, None, None)
        return die

    def functions(self, unit: Die) -> list[Die]:
        """Every function that a unit defines, however deeply nested."""
        found = []

        def visit(die: int, _: int) -> int:
            found.append(Die.from_buffer_copy(Die.from_address(die)))
            return _CONTINUE

        self._dw.dwarf_getfuncs(byref(unit), _Visitor(visit), None, 0)
        return found

    def children(self, parent: Die) -> Iterator[Die]:
        die = Die()
        status = self._dw.dwarf_child(byref(parent), byref(die))
        while status == 0:
            yield die
            previous, die = die, Die()
            status = self._dw.dwarf_siblingof(byref(previous), byref(die))

    def tag(self, die: Die) -> int:
        return int(self._dw.dwarf_tag(byref(die)))

    def ranges(self, die: Die) -> Iterator[tuple[int, int]]:
        base, start, end, at = c_uint64(), c_uint64(), c_uint64(), 0
        results = byref(base), byref(start), byref(end)
        while (at := self._dw.dwarf_ranges(byref(die), at, *results)) > 0:
            yield start.value, end.value

    def attribute(self, die: Die, code: int) -> Attribute | None:
        """The entry's own, or that of the entry which it is an instance or a definition of."""
        found = Attribute()
        return found if self._dw.dwarf_attr_integrate(byref(die), code, byref(found)) else None

    def text(self, die: Die, code: int) -> bytes:
        found = self.attribute(die, code)
        return (self._dw.dwarf_formstring(byref(found)) if found else None) or b""

    def number(self, attribute: Attribute | None) -> int:
        value = c_uint64()
        if attribute is None or self._dw.dwarf_formudata(byref(attribute), byref(value)):
            return 0
        return value.value

    def reference(self, die: Die, code: int) -> Die | None:
        found, other = Attribute(), Die()
        if not self._dw.dwarf_attr(byref(die), code, byref(found)):
            return None
        return other if self._dw.dwarf_formref_die(byref(found), byref(other)) else None

    def file_name(self, unit: Die, index: int) -> bytes:
        files = c_void_p()
        if self._dw.dwarf_getsrcfiles(byref(unit), byref(files), None):
            return b""
        name = self._dw.dwarf_filesrc(files, index, None, None)
        return b"" if name in (None, b"???") else bytes(name)

    def line_at(self, unit: Die, address: int) -> tuple[bytes, int]:
        row, line = self._dw.dwarf_getsrc_die(byref(unit), address), c_int()
        if not row or self._dw.dwarf_lineno(row, byref(line)):
            return b"", 0
        return self._dw.dwarf_linesrc(row, None, None) or b"", max(line.value, 0)
