"""The result of walking a user stack."""

from typing import NamedTuple

from tidprof.kernel.abi import WORDS_PER_FRAME

FRAME_SIZE = 8 * WORDS_PER_FRAME


def addresses_of(frames: bytes) -> "memoryview[int]":
    return memoryview(frames).cast("Q")[::WORDS_PER_FRAME]


class Walk(NamedTuple):
    # Each frame's address, sp and fp, from the leaf. A return address is stored less one.
    frames: bytes
    cut: str
    used_frame_pointer: bool
    # For the runtime's reader, in its own format.
    notes: bytes = b""
