"""x86-64, with the System V ABI."""

from tidprof.arch.x86_64.conventions import (
    CALLEE_SAVED,
    ENTRY_RULE,
    FP,
    FRAME_POINTER_RULE,
    LINK,
    LONGEST_CALL,
    PC,
    SP,
    call_distance,
    decode_registers,
    follows_call,
    is_kernel_signal_frame,
    is_signal_frame_whole,
    plt_threshold,
    stack_pointer,
    stack_pointer_beyond_step,
)

__all__ = [
    "CALLEE_SAVED",
    "ENTRY_RULE",
    "FP",
    "FRAME_POINTER_RULE",
    "LINK",
    "LONGEST_CALL",
    "PC",
    "SP",
    "call_distance",
    "decode_registers",
    "follows_call",
    "is_kernel_signal_frame",
    "is_signal_frame_whole",
    "plt_threshold",
    "stack_pointer",
    "stack_pointer_beyond_step",
]
