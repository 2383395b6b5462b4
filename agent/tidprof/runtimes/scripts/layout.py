"""The parts that runtimes' layouts for BPF have in common. A test compares them with the C."""

import ctypes

JIT_SEARCH_WORDS = 24


class StateShape(ctypes.Structure):
    """`struct state_shape` in bpf/thread_state.h: how to tell a thread's state from all else."""

    _fields_ = tuple(
        (name, ctypes.c_uint16) for name in ("link", "link_back", "anchor", "reach_kb")
    )


class JitRegion(ctypes.Structure):
    """`struct jit_region` in bpf/jit_region.h: where a JIT's code is, and how to step over it."""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("start", "size", "callers_start", "callers_size")),
        *((name, ctypes.c_uint32) for name in ("return_slot", "is_from_fp", "words")),
        *((name, ctypes.c_int32) for name in ("sp_offset", "fp_offset")),
        ("unused", ctypes.c_uint32),
    )
