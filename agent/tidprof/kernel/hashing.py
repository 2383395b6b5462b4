"""The hash that the BPF programs use, for values that the agent must arrive at too."""

MULTIPLIER = 0x9E3779B97F4A7C15
WORD_MASK = (1 << 64) - 1


def mix(value: int, *words: int) -> int:
    for word in words:
        value = (value ^ word) * MULTIPLIER & WORD_MASK
        value ^= value >> 32
    return value
