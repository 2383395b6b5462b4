"""Finds the functions that others call or jump to, in a file that may have no symbols."""

import re
from collections.abc import Iterable, Iterator

from tidprof.elf.file import EM_X86_64
from tidprof.elf.module import ElfModule

# `call`, `jmp` or a conditional jump, with a 32-bit distance, at any byte.
_X86_BRANCH = re.compile(rb"(?s)(?=(?:[\xe8\xe9]|\x0f[\x80-\x8f])(....))")
# `b` and `bl`, whose other 26 bits are a distance in instructions.
_A64_BRANCH, _A64_BRANCH_MASK, _A64_SIGN = 0x1400_0000, 0x7C00_0000, 1 << 25
# These bound the work. The paths that matter go through few functions, and small ones.
_MAX_FUNCTIONS, _MAX_FUNCTION_BYTES = 256, 4096


def functions_reached(module: ElfModule, roots: Iterable[int], depth: int) -> set[int]:
    """The starts of the roots, and of the functions that are up to `depth` calls from them."""
    latest = set(roots)
    found = latest.copy()
    for _ in range(depth):
        if len(found) > _MAX_FUNCTIONS:
            break
        latest = {callee for start in latest for callee in _callees(module, start)} - found
        found |= latest
    return found


def _callees(module: ElfModule, start: int) -> Iterator[int]:
    function = module.frames.function_at(start)
    if function is None or function.end - start > _MAX_FUNCTION_BYTES:
        return
    code = module.elf.read_at(start, function.end - start)
    is_x86 = module.elf.machine == EM_X86_64
    for offset in _x86_targets(code) if is_x86 else _a64_targets(code):
        # Bytes that only look like a branch lead far outside of the code.
        target = start + offset
        is_code = module.elf.holds_code(target, target + 1)
        if is_code and (callee := module.frames.function_start(target)):
            yield callee


def _x86_targets(code: bytes) -> Iterator[int]:
    for branch in _X86_BRANCH.finditer(code):
        yield branch.end(1) + int.from_bytes(branch[1], "little", signed=True)


def _a64_targets(code: bytes) -> Iterator[int]:
    for index, word in enumerate(memoryview(code)[: len(code) & ~3].cast("I")):
        if word & _A64_BRANCH_MASK == _A64_BRANCH:
            yield 4 * (index + (word & _A64_SIGN - 1) - (word & _A64_SIGN))
