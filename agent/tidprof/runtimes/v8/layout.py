"""The structs of bpf/v8.h, and its hashes. A test compares the two."""

import ctypes
import struct
from typing import NamedTuple

WITNESS_MASK = 0xFFFF
MAX_LISTED_LOCALS = 75
SCOPE_HAS_NAME = 3 << 12
SCOPE_HAS_INFERRED_NAME = 1 << 14


class V8Layout(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint16)
        for name in (
            *("map_type", "function_shared"),
            *("shared_scope", "shared_script", "shared_literal_id", "debug_info_script"),
            *("script_source", "script_id", "string_length"),
            *("scope_flags", "scope_local_count", "scope_locals"),
            *("first_function_type", "last_function_type", "script_type", "bytecode_type"),
            "function_register",
        )
    )


class Note(NamedTuple):
    fp: int
    bytecode_offset: int
    site: int
    shared: int
    function: int

    @property
    def key(self) -> int:
        return self.function & ~WITNESS_MASK


NOTE = struct.Struct("<IIQQQ")
