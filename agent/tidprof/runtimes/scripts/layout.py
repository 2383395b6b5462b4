"""The parts that runtimes' layouts for BPF have in common."""

import ctypes


class StateShape(ctypes.Structure):
    """`struct state_shape` in bpf/thread_state.h: how to tell a thread's state from all else."""

    _fields_ = tuple(
        (name, ctypes.c_uint16) for name in ("link", "link_back", "anchor", "stack_size")
    )
