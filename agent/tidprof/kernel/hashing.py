"""The hash that the BPF programs use, for values that the agent must arrive at too."""

from tidprof.kernel.abi import RUNTIME_KEY_BIT

MULTIPLIER = 0x9E3779B97F4A7C15
WORD_MASK = (1 << 64) - 1


def mix(value: int, *words: int) -> int:
    for word in words:
        value = (value ^ word) * MULTIPLIER & WORD_MASK
        value ^= value >> 32
    return value


def runtime_key(hashed: int) -> int:
    """Makes a frame's key of a hash, as bpf/walk_state.h does."""
    return hashed & RUNTIME_KEY_BIT - 1 | RUNTIME_KEY_BIT
