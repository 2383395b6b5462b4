"""What crosses to and from bpf/runtimes/cpython.h. A test compares the two."""

import ctypes

_OFFSETS = (
    *("interpreter_next", "interpreter_threads"),
    *("thread_next", "thread_interpreter", "thread_id", "thread_frame", "thread_cframe"),
    "thread_base_frame",
    *("cframe_previous", "cframe_frame"),
    *("frame_previous", "frame_code", "frame_instruction", "frame_owner"),
    *("frame_bytecode_index", "frame_globals", "frame_generator", "frame_stack_depth"),
    "frame_is_executing",
    *("object_type", "code_name", "code_file", "code_first_line", "code_line_table"),
    *("code_bytecode", "code_bytecode_copies"),
    *("string_length", "string_kind_shift", "string_ascii_data", "string_wide_data"),
    *("bytes_size", "bytes_data"),
)


class Layout(ctypes.Structure):
    """`struct cpython_layout`: the offsets that BPF goes by."""

    _fields_ = (
        ("interpreters", ctypes.c_uint64),
        ("code_type", ctypes.c_uint64),
        ("names_round", ctypes.c_uint64),
        *((name, ctypes.c_uint32) for name in _OFFSETS),
    )
