"""Finds qualified names up to 3.10, where function objects have them but code objects do not."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tidprof.process.memory import Memory
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.reader import Host
from tidprof.support.work_budget import WorkBudget

# Each skips to the members named. A test compares them with the headers.
# They are 3.10's Include/funcobject.h and Objects/dict-common.h, and in Include/cpython,
# code.h, object.h, dictobject.h, tupleobject.h and unicodeobject.h.
OBJECT = struct.Struct("<8xQQ")  # ob_type; the callable of a descriptor, or a cell's contents
FUNCTION = struct.Struct("<16xQ16xQQ16xQ")  # func_globals, func_qualname, func_code, func_closure
OLD_FUNCTION = struct.Struct("<16xQQ16xQ48xQ")  # up to 3.9: code, globals, closure, qualname
CODE = struct.Struct("<36xIi12xQ48xQ")  # co_flags, co_firstlineno, co_consts, co_name
TYPE = struct.Struct("<168xQ88xQ")  # tp_flags, tp_dict
DICT = struct.Struct("<16xQ8xQ")  # ma_used, ma_keys
KEYS = struct.Struct("<8xQ16xQ")  # dk_size, dk_nentries; the indices and the entries follow
SEQUENCE = struct.Struct("<16xQ")  # a tuple's size, which its items follow, or a string's length
_ENTRY = struct.Struct("<16xQ")  # me_value
_STRING_STATE, _STRING_DATA, _COMPACT_ASCII = 32, 48, 0x60
_HEAP_TYPE, _METACLASS = 1 << 9, 1 << 31
_CO_OPTIMIZED = 1
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_WRAPPER_TYPES = (b"PyStaticMethod_Type", b"PyClassMethod_Type", b"PyProperty_Type", b"PyCell_Type")

# One name may cost this many reads, about 30 ms. The largest modules of mypy need half.
_MAX_READS = 8000
# More than a real namespace or name has, and than definitions and decorators really nest.
_MAX_ITEMS, _MAX_NAME_BYTES, _MAX_DEPTH = 4096, 512, 8
# About 10 MB. Beyond it, all is forgotten and found again.
_MAX_OBJECTS = 50_000


class _Code(NamedTuple):
    flags: int
    first_line: int
    constants: int
    name: int


class QualifiedNames:
    """Searches a module's globals, its classes and their closures, after the sample.

    A name counts only if it ends in the one that BPF saw, for code with that address and line.
    """

    def __init__(self, host: Host, build: Build) -> None:
        def address_of(name: bytes) -> int:
            return host.bias + (host.module.address_of(name) or 0)

        self._memory: Memory = host.memory
        self._has_old_functions = build.minor < 10
        self._function_type = address_of(b"PyFunction_Type")
        self._code_type = address_of(b"PyCode_Type")
        self._wrapper_types = set(map(address_of, _WRAPPER_TYPES))
        self._reads = WorkBudget(rate=0, burst=_MAX_READS)
        self._visited: set[int] = set()
        self._is_metaclass: dict[int, bool] = {}
        self._module_sizes: dict[int, int] = {}
        # By a module's globals and then by code: the function that has it, and its first line.
        self._functions: dict[int, dict[int, int]] = {}
        self._first_lines: dict[int, int] = {}

    def find(self, name: str, first_line: int, code: int, module: int) -> str:
        """Returns `name` itself if nothing better is found."""
        if name == "<module>":
            return name
        if len(self._visited) + len(self._module_sizes) > _MAX_OBJECTS:
            self._forget()
        self._reads.refill()
        self._scan_module(module)
        qualified = self._own_name(code, module) or self._nested_name(code, first_line, module)
        is_same = qualified.rpartition(".")[2] == name and self._code(code).first_line == first_line
        return qualified if is_same else name

    def _forget(self) -> None:
        self._visited.clear()
        for known in (self._is_metaclass, self._module_sizes, self._functions, self._first_lines):
            known.clear()

    def _scan_module(self, module: int) -> None:
        size, _ = self._unpack(DICT, module)
        if self._module_sizes.get(module) != size:
            self._module_sizes[module] = size
            for value in self._values(module):
                self._visit(value, _MAX_DEPTH)

    def _visit(self, address: int, depth: int) -> None:
        if address in self._visited or not depth or self._reads.balance <= 0:
            return
        self._visited.add(address)
        kind, wrapped = self._unpack(OBJECT, address)
        inner: list[int] = []
        if kind == self._function_type:
            module, _, code, closure = self._function(address)
            self._functions.setdefault(module, {})[code] = address
            inner = self._items(closure) if closure else []
        elif kind in self._wrapper_types:
            inner = [wrapped]
        else:
            if kind not in self._is_metaclass:
                self._is_metaclass[kind] = bool(self._unpack(TYPE, kind)[0] & _METACLASS)
            if self._is_metaclass[kind]:
                flags, namespace = self._unpack(TYPE, address)
                inner = self._values(namespace) if flags & _HEAP_TYPE else []
        for value in inner:
            self._visit(value, depth - 1)

    def _own_name(self, code: int, module: int) -> str:
        function = self._functions.get(module, {}).get(code)
        if function is None:
            return ""
        _, name, present_code, _ = self._function(function)
        qualified = self._string(name) if present_code == code else ""
        # functools.wraps gives a function another's name.
        is_own = qualified.rpartition(".")[2] == self._string(self._code(code).name)
        return qualified if is_own else ""

    def _nested_name(self, code: int, first_line: int, module: int) -> str:
        """Inner code is among the constants of the function that it is defined in."""
        lines = self._first_lines
        candidates = []
        for outer in self._functions.get(module, {}):
            if outer not in lines and self._reads.balance > 0:
                lines[outer] = self._code(outer).first_line
            if outer != code and lines.get(outer, 0) <= first_line:
                candidates.append((lines.get(outer, 0), outer))
        for _, outer in sorted(candidates, reverse=True)[:_MAX_DEPTH]:
            path = next(self._paths(self._code(outer), code, _MAX_DEPTH), None)
            if path is not None and (prefix := self._own_name(outer, module)):
                return prefix + path
        return ""

    def _paths(self, outer: _Code, wanted: int, depth: int) -> Iterator[str]:
        """What the wanted code's qualified name has after that of `outer`."""
        constants = self._items(outer.constants) if depth else []
        for constant in [wanted] if wanted in constants else constants:
            if self._unpack(OBJECT, constant)[0] != self._code_type:
                continue
            inner = self._code(constant)
            for rest in [""] if constant == wanted else self._paths(inner, wanted, depth - 1):
                is_function = outer.flags & _CO_OPTIMIZED
                has_locals = is_function and self._string(outer.name) not in _COMPREHENSIONS
                yield f"{'.<locals>' if has_locals else ''}.{self._string(inner.name)}{rest}"

    def _function(self, address: int) -> tuple[int, ...]:
        if not self._has_old_functions:
            return self._unpack(FUNCTION, address)
        code, module, closure, name = self._unpack(OLD_FUNCTION, address)
        return module, name, code, closure

    def _code(self, address: int) -> _Code:
        return _Code(*self._unpack(CODE, address))

    def _values(self, dictionary: int) -> list[int]:
        _, keys = self._unpack(DICT, dictionary)
        slots, count = self._unpack(KEYS, keys)
        index_size = 1 if slots <= 0xFF else 2 if slots <= 0xFFFF else 4
        size = min(count, _MAX_ITEMS) * _ENTRY.size
        entries = self._read(keys + KEYS.size + slots * index_size, size)
        return [value for (value,) in _ENTRY.iter_unpack(entries) if value]

    def _items(self, sequence: int) -> list[int]:
        (count,) = self._unpack(SEQUENCE, sequence)
        items = self._read(sequence + SEQUENCE.size, min(count, _MAX_ITEMS) * 8)
        return memoryview(items).cast("Q").tolist()

    def _string(self, address: int) -> str:
        """Empty unless it is ASCII."""
        header = self._read(address, _STRING_DATA)
        (length,) = SEQUENCE.unpack_from(header)
        if ~header[_STRING_STATE] & _COMPACT_ASCII or length > _MAX_NAME_BYTES:
            return ""
        text = self._read(address + _STRING_DATA, length).decode("latin-1")
        return text if text.isascii() and text.isprintable() else ""

    def _unpack(self, structure: struct.Struct, address: int) -> tuple[int, ...]:
        return structure.unpack(self._read(address, structure.size))

    def _read(self, address: int, size: int) -> bytes:
        """Zeros where memory cannot be read."""
        data = self._memory.read(address, size) if self._reads.spend(1) else b""
        return data.ljust(size, b"\0")
