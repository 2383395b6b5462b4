"""The structs of bpf/runtimes/v8.h, and its hashes. A test compares the two."""

import ctypes
import struct
from typing import NamedTuple

WITNESS_MASK = 0xFFFF
# src/objects/scope-info.tq, and kScopeInfoMaxInlinedLocalNamesSize in src/common/globals.h.
MAX_LISTED_LOCALS = 75
SCOPE_HAS_NAME = 3 << 12
SCOPE_HAS_INFERRED_NAME = 1 << 14
# `enum v8_role`
WASM, REGEXP, WRAPPER = -1, -2, -3
HASHED_MODULE_BYTES = 32


class V8Layout(ctypes.Structure):
    """`struct v8_layout`: the offsets that BPF goes by."""

    _fields_ = tuple(
        (name, ctypes.c_uint16)
        for name in (
            *("map_type", "function_shared"),
            *("shared_scope", "shared_script", "shared_literal_id", "debug_info_script"),
            *("script_source", "script_id", "string_length"),
            *("scope_flags", "scope_local_count", "scope_locals"),
            *("first_function_type", "last_function_type", "script_type", "scope_type"),
            "bytecode_type",
            *("function_register", "instance_register"),
            *("instance_object", "module_object", "module_script", "wire_bytes", "module_type"),
            *("wasm_marker", "regexp_marker", "out_of_wasm_marker"),
        )
    )


class Note(NamedTuple):
    """`struct v8_note`: the function that BPF saw in one frame."""

    fp: int
    bytecode_offset: int
    site: int
    shared: int
    function: int

    @property
    def key(self) -> int:
        return self.function & ~WITNESS_MASK

    @property
    def is_javascript(self) -> bool:
        return self.bytecode_offset >= 0


NOTE = struct.Struct("<IiQQQ")
_THREAD_SIZE = 8
# The four candidates, two frames of WebAssembly, a wrapper and its caller.
_NEAR_LEAF = 8


class Notes:
    """What BPF noted of one sample: a word that stands for the thread, and then each `Note`."""

    __slots__ = ("_fps", "data", "thread")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.thread = int.from_bytes(data[:_THREAD_SIZE], "little")
        self._fps = memoryview(data)[_THREAD_SIZE:].cast("I")[:: NOTE.size // 4].tolist()

    def on_frame(self, fp: int) -> Note | None:
        low_half = fp & 0xFFFFFFFF
        return self._at(self._fps.index(low_half)) if low_half and low_half in self._fps else None

    def near_leaf(self) -> list[Note]:
        """What the leaf may be entering or leaving, and the frames up to the first JavaScript."""
        found: list[Note] = []
        for index in range(min(len(self._fps), _NEAR_LEAF)):
            found.append(note := self._at(index))
            if note.fp and note.is_javascript:
                break
        return found

    def _at(self, index: int) -> Note:
        return tuple.__new__(Note, NOTE.unpack_from(self.data, _THREAD_SIZE + index * NOTE.size))
