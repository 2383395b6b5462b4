"""Tells which CPython a file is, and where that build keeps things."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from tidprof.elf.module import ElfModule
from tidprof.runtimes.reader import UnsupportedRuntimeError

_OLDEST, _NEWEST = 8, 15
# Py_Version came with 3.11. Each of these came with the version that it stands for.
_FIRST_SYMBOLS = {10: b"PyIter_Send", 9: b"PyFrame_GetBack", 8: b"PyCode_NewWithPosOnlyArgs"}
# Structures change from one alpha or beta to the next.
_RELEASE_CANDIDATE = 0xC
_COOKIE = b"xdebugpy"
# No structure that is read is nearly this large, _PyRuntime and the interpreter's included.
_MAX_OFFSET = 1 << 20

# Up to 3.12 CPython publishes no offsets. `code_size` is its code type's tp_basicsize.
# Each name starts with that of its struct, which one of these headers under Include defines:
# runtime: internal/pycore_runtime.h; interpreter: internal/pycore_interp.h;
# thread and cframe: cpython/pystate.h; frame: internal/pycore_frame.h, or cpython/frameobject.h
# up to 3.10; code: cpython/code.h; string: cpython/unicodeobject.h; bytes: cpython/bytesobject.h;
# object: object.h; 3.8 has the first two in internal/pycore_pystate.h;
# type: cpython/object.h.
_BEFORE_3_13 = {
    "interpreter_next": 0,
    "thread_next": 8,
    "thread_interpreter": 16,
    "object_type": 8,
    "object_size": 16,
    "string_length": 16,
    "string_kind_shift": 2,
    "bytes_size": 16,
    "bytes_data": 32,
}
_BEFORE_3_11 = {
    "runtime_interpreters": 32,
    "interpreter_threads": 8,
    "thread_id": 176,
    "thread_frame": 24,
    "frame_previous": 24,
    "frame_code": 32,
    "frame_globals": 48,
    "code_size": 176,
    "code_name": 112,
    "code_file": 104,
    "code_first_line": 40,
    "code_line_table": 120,
    "string_ascii_data": 48,
    "string_wide_data": 72,
}
_BEFORE_3_10 = {"frame_instruction": 104, "frame_generator": 96, "frame_is_executing": 116}
_TABLES = {
    8: {**_BEFORE_3_11, **_BEFORE_3_10, "interpreter_modules": 56, "type_shared_keys": 872},
    9: {**_BEFORE_3_11, **_BEFORE_3_10, "interpreter_modules": 856, "type_shared_keys": 864},
    10: {
        **_BEFORE_3_11,
        "interpreter_modules": 856,
        "type_shared_keys": 872,
        "thread_cframe": 48,
        "cframe_previous": 8,
        "frame_instruction": 96,
        "frame_generator": 88,
        "frame_stack_depth": 80,
    },
    11: {
        "runtime_interpreters": 40,
        "interpreter_threads": 16,
        "interpreter_modules": 888,
        "type_shared_keys": 872,
        "thread_id": 152,
        "thread_cframe": 56,
        "cframe_previous": 16,
        "cframe_frame": 8,
        "frame_previous": 48,
        "frame_code": 32,
        "frame_instruction": 56,
        "code_size": 184,
        "code_name": 128,
        "code_file": 112,
        "code_first_line": 72,
        "code_line_table": 136,
        "code_bytecode": 184,
        "string_ascii_data": 48,
        "string_wide_data": 72,
    },
    12: {
        "runtime_interpreters": 40,
        "interpreter_threads": 72,
        "interpreter_modules": 944,
        "type_shared_keys": 880,
        "thread_id": 136,
        "thread_cframe": 56,
        "cframe_previous": 8,
        "cframe_frame": 0,
        "frame_previous": 8,
        "frame_code": 0,
        "frame_instruction": 56,
        "frame_owner": 70,
        "code_size": 192,
        "code_name": 128,
        "code_file": 112,
        "code_first_line": 68,
        "code_line_table": 136,
        "code_bytecode": 192,
        "string_ascii_data": 40,
        "string_wide_data": 56,
    },
}
# Which 64-bit word of _Py_DebugOffsets holds each offset, in 3.13, 3.14 and 3.15.
# See Include/internal/pycore_runtime.h in 3.13, and pycore_debug_offsets.h beside it later.
_PUBLISHED = {
    "runtime_interpreters": (5, 5, 5),
    "interpreter_next": (8, 8, 8),
    "interpreter_threads": (9, 9, 9),
    "interpreter_modules": (11, 12, 12),
    "thread_next": (21, 24, 24),
    "thread_interpreter": (22, 25, 25),
    "thread_frame": (23, 26, 26),
    "thread_base_frame": (None, None, 27),
    "thread_id": (24, 27, 30),
    "frame_previous": (29, 32, 40),
    "frame_code": (30, 33, 41),
    "frame_instruction": (31, 34, 42),
    "frame_owner": (33, 36, 44),
    "frame_bytecode_index": (None, 38, 46),
    "code_file": (35, 40, 48),
    "code_name": (37, 42, 50),
    "code_line_table": (38, 43, 51),
    "code_first_line": (39, 44, 52),
    "code_bytecode": (43, 48, 56),
    "code_size": (43, 48, 56),
    "code_bytecode_copies": (None, 49, 57),
    "object_size": (44, 50, 58),
    "object_type": (45, 51, 59),
    "type_shared_keys": (None, None, 67),
    "bytes_size": (65, 75, 87),
    "bytes_data": (66, 76, 88),
    "string_length": (69, 79, 91),
    "string_ascii_data": (70, 80, 92),
}
_DEBUG_OFFSETS = struct.Struct("<94Q")
_FREE_THREADED_WORD = 2


class Build(NamedTuple):
    """One CPython's version, and the addresses and offsets that are read in it."""

    minor: int
    version: str
    # Addresses in the file.
    runtime: int
    code_type: int
    # By the names in `Layout`, and a few that only the agent needs.
    offsets: Mapping[str, int]
    # False for a later version or a preview, of which only the published offsets can be checked.
    is_known: bool = True


def identify(module: ElfModule) -> Build:
    """From the file alone, so the process need not have started up."""
    if not module.elf.is_64bit:
        raise UnsupportedRuntimeError("is a 32-bit build")
    minor, version, is_known = _read_version(module)
    runtime, code_type = module.address_of(b"_PyRuntime"), module.address_of(b"PyCode_Type")
    if runtime is None or code_type is None:
        raise UnsupportedRuntimeError(f"{version} was built without its usual symbols")
    if minor in _TABLES:
        offsets = _BEFORE_3_13 | _TABLES[minor]
    else:
        data = module.elf.read_at(runtime, _DEBUG_OFFSETS.size)
        if len(data) < _DEBUG_OFFSETS.size or not data.startswith(_COOKIE):
            raise UnsupportedRuntimeError(f"{version} does not publish its debug offsets")
        words = _DEBUG_OFFSETS.unpack(data)
        offsets = _published_offsets(words, minor)
        version += " (free-threaded)" if words[_FREE_THREADED_WORD] else ""
    if not _fits_its_types(module, offsets):
        reason = "was built with unusual structures" if is_known else "has changed its structures"
        raise UnsupportedRuntimeError(f"{version} {reason}")
    return Build(minor, version, runtime, code_type, offsets, is_known)


def _fits_its_types(module: ElfModule, offsets: Mapping[str, int]) -> bool:
    """This catches Py_TRACE_REFS, forks of CPython, and published offsets that have moved."""

    def size_of(type_name: bytes) -> int:
        # tp_basicsize follows ob_size and tp_name.
        address = (module.address_of(type_name) or 0) + offsets["object_size"] + 16
        return int.from_bytes(module.elf.read_at(address, 8), "little")

    return (
        max(offsets.values()) <= _MAX_OFFSET
        and size_of(b"PyCode_Type") == offsets["code_size"]
        and size_of(b"PyBytes_Type") == offsets["bytes_data"] + 1
        and size_of(b"PyUnicode_Type") > offsets["string_wide_data"] > offsets["string_length"]
    )


def _read_version(module: ElfModule) -> tuple[int, str, bool]:
    """The minor version, the whole one, and whether its structures are known."""
    address = module.address_of(b"Py_Version")
    if address is None:
        for minor, symbol in _FIRST_SYMBOLS.items():
            if module.address_of(symbol) is not None:
                return minor, f"3.{minor}", True
        raise UnsupportedRuntimeError(f"3.{_OLDEST - 1} or earlier is too old")
    release, micro, minor, major = module.elf.read_at(address, 4).ljust(4, b"\0")
    version, is_preview = f"{major}.{minor}.{micro}", release >> 4 < _RELEASE_CANDIDATE
    if major != 3 or minor < _OLDEST:
        raise UnsupportedRuntimeError(f"{version} is not a version of Python 3 that is known")
    if is_preview and minor in _TABLES:
        raise UnsupportedRuntimeError(f"{version} is an alpha or beta")
    return minor, version, minor <= _NEWEST and not is_preview


def _published_offsets(words: tuple[int, ...], minor: int) -> dict[str, int]:
    """A later version is taken to have them where the newest one has."""
    indices = ((name, each[min(minor, _NEWEST) - 13]) for name, each in _PUBLISHED.items())
    offsets = {name: words[index] for name, index in indices if index is not None}
    # These are not published. `interned`, which comes before `kind`, may have a whole byte.
    offsets.setdefault("type_shared_keys", offsets["object_size"] + 864)
    offsets["string_wide_data"] = offsets["string_ascii_data"] + 16
    offsets["string_kind_shift"] = 8 if words[_FREE_THREADED_WORD] and minor >= 14 else 2
    return offsets
