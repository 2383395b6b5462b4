"""Inlined functions, files and lines of a Go program that has no DWARF.

Go's runtime keeps them for its own tracebacks. The layouts are those of `_func` in
runtime/runtime2.go, and of `inlinedCall` and `moduledata` in runtime/symtab.go.
"""

import contextlib
import functools
import struct
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from tidprof.debuginfo.places import DwarfFunction
from tidprof.debuginfo.reader import MAX_LINE, Scope
from tidprof.elf.cursor import Cursor, DwarfError
from tidprof.elf.go_table import GoFunction, GoTable

# PCDATA_InlTreeIndex and FUNCDATA_InlTree, in internal/abi/symtab.go.
_INLINING_TABLE, _INLINING_TREE = 2, 3
_NO_DATA = 0xFFFFFFFF
# The compiler's budget for inlining allows far fewer.
_DEEPEST_INLINING = 256
_MAX_KNOWN_TABLES = 64


class _Format(NamedTuple):
    # Of a function: its tables of files and lines, its count of further tables, its unit, its first
    # line and its count of data.
    function: struct.Struct
    # Of an inlined call: the callee's name, the offset of the call, and the callee's first line.
    call: struct.Struct
    data_in_module: int


# By whether it is from Go 1.20 on. Before that there are no first lines, and empty bytes stand in.
_FORMATS = {
    False: _Format(struct.Struct("<20x4I0s3xB"), struct.Struct("<12xII0s"), 304),
    True: _Format(struct.Struct("<20x4I4s3xB"), struct.Struct("<4xII4s"), 320),
}


def read_go_scopes(table: GoTable, addresses: Iterable[int]) -> dict[int, list[Scope]]:
    """As `read_dwarf` gives them. An address whose tables make no sense is left out."""
    reader, scopes = _Reader(table), {}
    for address in sorted(addresses):
        with contextlib.suppress(DwarfError):
            if function := table.function_at(address):
                scopes[address] = reader.scopes(function, address)
    return scopes


class _Reader:
    def __init__(self, table: GoTable) -> None:
        self._table, self._format = table, _FORMATS[table.has_start_lines]
        self._data = table.pointer_in_module(self._format.data_in_module)
        self._runs = functools.lru_cache(_MAX_KNOWN_TABLES)(table.runs)

    def scopes(self, function: GoFunction, address: int) -> list[Scope]:
        table, (fields, call, _) = self._table, self._format
        files, lines, table_count, unit, first_line, data_count = fields.unpack(
            self._read(function.record, fields.size)
        )
        tables = function.record + fields.size
        inlinings = tree = 0
        if table_count > _INLINING_TABLE and data_count > _INLINING_TREE:
            inlinings = self._u32(tables + 4 * _INLINING_TABLE)
            tree = self._u32(tables + 4 * (table_count + _INLINING_TREE))

        def scope(name: bytes, first_line: bytes) -> Scope:
            file = table.file_name(unit + self._value(files, function, address))
            line = self._value(lines, function, address)
            start = int.from_bytes(first_line, "little")
            if not name or not 0 <= line <= MAX_LINE or start > MAX_LINE:
                raise DwarfError("no such place")
            return Scope(DwarfFunction(name, file, start, 0), file, line)

        found: list[Scope] = []
        for _ in range(_DEEPEST_INLINING):
            index = self._value(inlinings, function, address) if inlinings else -1
            if index < 0:
                return [scope(table.name(function.name_offset), first_line), *reversed(found)]
            if not self._data or tree == _NO_DATA:
                break
            entry = self._read(self._data + tree + index * call.size, call.size)
            name, call_offset, callees_line = call.unpack(entry)
            found.append(scope(table.name(name), callees_line))
            # The instruction there has the position of the call.
            address = function.start + call_offset
        raise DwarfError("no way out of the inlined calls")

    def _value(self, offset: int, function: GoFunction, address: int) -> int:
        runs = self._runs(function, offset)
        index = bisect_right(runs, address, key=lambda run: run.start) - 1
        if index < 0 or address >= runs[index].end:
            raise DwarfError("not in the table")
        return runs[index].value

    def _u32(self, address: int) -> int:
        return int.from_bytes(self._read(address, 4), "little")

    def _read(self, address: int, size: int) -> bytes:
        return Cursor(self._table.elf.read_at(address, size)).take(size)
