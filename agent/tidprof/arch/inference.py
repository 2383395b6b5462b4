"""What reading a function's instructions tells about its frame."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tidprof.elf.rules import FrameRule

# Takes an address and a size. Gives fewer bytes, or none, where there is no code.
ReadCode: TypeAlias = Callable[[int, int], bytes]


class Inference(NamedTuple):
    """How to find the caller of code that has no unwind rule, and how sure that is."""

    # None if the frame pointer leads to the caller.
    rule: FrameRule | None = None
    # False if this rests on taking an indirect jump for a tail call, or on nothing at all.
    is_certain: bool = True
    # The code is a shared prologue, building a frame for the function that called it.
    caller_has_no_frame: bool = False
    # From a long look at a file's code, which may rely on registers that its callees keep.
    is_in_file: bool = False


USE_FRAME_POINTER = Inference()
# No way out of the function was found, so nothing speaks for or against the frame pointer.
INCONCLUSIVE = Inference(is_certain=False)
