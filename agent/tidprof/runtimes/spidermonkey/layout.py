"""What crosses to and from bpf/runtimes/spidermonkey_layout.h. A test compares the two."""

import ctypes
from enum import IntEnum

from tidprof.runtimes.scripts.layout import StateShape
from tidprof.runtimes.scripts.notes import NoteKind

PATH_STEPS, PATH_END = 4, 0xFFFF
OFFSETS = (
    *("activation_kind", "activation_size", "source_object_source", "source_file"),
    *("string_latin1_shift", "jit_script_baseline", "ion_frame_size"),
    *("instance_code", "code_blocks", "range_size", "range_kind"),
)
PATHS = (
    *("module_kind", "name_count", "names", "name_bytes", "file"),
    *("asm_js_names", "asm_js_file"),
)


class Path(ctypes.Structure):
    """`struct spidermonkey_path`: offsets that lead from one pointer to the next."""

    _fields_ = (("steps", ctypes.c_uint16 * PATH_STEPS),)


class Layout(ctypes.Structure):
    """`struct spidermonkey_layout`: the offsets that BPF goes by."""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("names_round", "module_start", "module_size")),
        ("context", StateShape),
        *((name, ctypes.c_uint16) for name in OFFSETS),
        *((name, Path) for name in PATHS),
    )


class OwnNote(IntEnum):
    """`enum spidermonkey_note`, which says what each note means."""

    EXIT = NoteKind.OWN
    FRAME = EXIT + 1
    FUNCTION = EXIT + 2
    SLOT = EXIT + 3


class Role(IntEnum):
    """`enum spidermonkey_role`: what a frame of generated code is."""

    UNKNOWN = 0
    STUB = 1
    BASELINE_INTERPRETER = 2
    BASELINE = 3
    ION = 4
    DISCARDED = 5
    INLINE_CACHE = 6
    WASM_BASELINE = 7
    WASM_ION = 8
    WASM_STUB = 9
