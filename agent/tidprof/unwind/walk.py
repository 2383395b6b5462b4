"""The result of walking a user stack."""

from typing import NamedTuple

from tidprof.kernel.abi import WORDS_PER_FRAME

FRAME_SIZE = 8 * WORDS_PER_FRAME
# The place of the key among a frame's words, and the key of a frame that the agent has walked.
KEY_WORD, NO_KEY = 3, 0


def addresses_of(frames: bytes) -> "memoryview[int]":
    return memoryview(frames).cast("Q")[::WORDS_PER_FRAME]


class Walk(NamedTuple):
    """The frames of one user stack, as numbers, and how they were found."""

    # Each frame's address, sp, fp and key, from the leaf. A return address is stored less one.
    frames: bytes
    cut: str
    used_frame_pointer: bool
    # For the runtime's reader, in its own format.
    notes: bytes = b""
    # Whether every sample with the same signature has these frames.
    is_repeatable: bool = False
    # If so, they may also rest on the return address at this offset in the leaf's stack.
    return_offset: int | None = None
