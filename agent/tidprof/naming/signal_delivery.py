"""Notices a sample taken while an arm64 kernel was turning a thread towards a signal handler.

It sets the pc first and the link register last. In between, the handler seems to have been called
by whatever the link register last held.
"""

from collections.abc import Sequence

from tidprof.address_space.program import Program
from tidprof.arch import native
from tidprof.profile.model import Frame

MAY_BE_HALF_DELIVERED = native.LINK is not None
# setup_return does it, and a build may inline that into any of its callers.
_DELIVERING = {
    *("setup_return", "setup_rt_frame", "handle_signal", "do_signal"),
    *("do_notify_resume", "arch_do_signal_or_restart"),
}


def is_half_delivered(program: Program, kernel: Sequence[Frame], addresses: Sequence[int]) -> bool:
    """The kernel's frames are from the root, and the user's addresses from the leaf."""
    return (
        len(addresses) > 1
        and kernel[-1].function in _DELIVERING
        and kernel[0].function.startswith("el0")
        and _is_function_entry(program, addresses[0])
        and not _is_signal_trampoline(program, addresses[1])
    )


def _is_function_entry(program: Program, address: int) -> bool:
    region = program.region_at(address)
    if region is None or region.binary is None:
        return False
    symbol = region.binary.module.symbol_at(address - region.bias)
    return symbol is not None and symbol.start == address - region.bias


def _is_signal_trampoline(program: Program, address: int) -> bool:
    region = program.region_at(address)
    if region is None or region.binary is None:
        return False
    row = region.binary.module.frames.row_at(address - region.bias)
    return row is not None and row.rule.is_signal_frame
