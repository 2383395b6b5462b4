"""Notices a stack that an exception is about to leave.

The unwinder of C++ and Rust reaches a handler by writing the handler's registers over its own saved
ones. From then on its return address leads somewhere that never called it.
"""

from collections.abc import Callable, Sequence

from tidprof.address_space.program import Program
from tidprof.arch import native
from tidprof.profile.model import Frame

_ENTRIES = {
    f"_Unwind_{name}" for name in ("RaiseException", "Resume", "Resume_or_Rethrow", "ForcedUnwind")
}
# It writes them in a helper, which calls memcpy.
_DEPTH = 3


def is_unwinder(frame: Frame) -> bool:
    return frame.function in _ENTRIES


def count_true_frames(
    program: Program, frame_at: Callable[[int], Frame], addresses: Sequence[int]
) -> int:
    for index in range(1, min(_DEPTH + 1, len(addresses))):
        if is_unwinder(frame_at(index - 1)):
            call = addresses[index]
            if call in addresses[index + 1 :] or not _may_call_unwinder(program, call + 1):
                return index
    return len(addresses)


def _may_call_unwinder(program: Program, return_address: int) -> bool:
    region = program.region_at(return_address - 1)
    if region is None or region.binary is None:
        return True
    module, address = region.binary.module, return_address - region.bias
    preceding = module.elf.read_at(address - native.LONGEST_CALL, native.LONGEST_CALL)
    distance = native.call_distance(preceding)
    if distance is None:
        return native.follows_call(preceding)
    callee = module.symbol_at(address + distance)
    return callee is None or callee.name.startswith(b"_Unwind_")
