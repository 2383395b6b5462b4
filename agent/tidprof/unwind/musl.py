"""musl comes with no rules. Most of its frames can be inferred, but its roots never return."""

from tidprof.arch import native
from tidprof.elf.module import ElfModule

_ROOTS = (b"libc_start_main_stage2", b"start", b"start_c11")
_ENDINGS = (b"exit", b"pthread_exit", b"__pthread_exit")
# A move of the result into the first argument, and a call.
_ENDING_SIZES = range(4, 9)


def is_root(module: ElfModule, return_address: int) -> bool:
    """Whether musl here hands the result of main to exit, or a thread's to pthread_exit."""
    for size in _ENDING_SIZES:
        distance = native.call_distance(module.elf.read_at(return_address, size))
        target = return_address + size + (distance or 0)
        callee = module.symbol_at(target) if distance else None
        if callee and callee.start == target and callee.name in _ENDINGS:
            caller = module.symbol_at(return_address - 1)
            return caller.name in _ROOTS if caller else module.address_of(b"__dls3") is not None
    return False
