"""Finds the cold part of a function, which GCC puts elsewhere and a stripped file does not name."""

import functools
import re
from collections import Counter

from tidprof.elf.file import EM_X86_64
from tidprof.elf.module import ElfModule

# `jmp` or a conditional jump, with a 32-bit distance. GCC splits functions on x86 only.
_FAR_JUMP = re.compile(rb"(?s)(?:\xe9|\x0f[\x80-\x8f])(....)")
# At a function's first instruction, the frame holds only the return address.
_EMPTY_FRAME = 8
_MAX_JUMPS = 256


def parts_of_function(module: ElfModule, address: int) -> list[range]:
    """The extents, in the file, of the function at this address and of its cold part if it has one.

    That is the code outside it, to which it jumps most often, and which begins with a frame.
    """
    function = module.frames.function_at(address)
    if function is None:
        return []
    hot = range(function.start, function.end)
    code = module.elf.read_at(hot.start, len(hot)) if module.elf.machine == EM_X86_64 else b""
    targets = (
        hot.start + jump.end() + int.from_bytes(jump[1], "little", signed=True)
        for jump in _FAR_JUMP.finditer(code)
    )
    outside = [at for at in targets if at not in hot and module.elf.holds_code(at, at + 1)]
    cold_part_at = functools.cache(functools.partial(_cold_part_at, module))
    starts = filter(None, map(module.frames.function_start, outside[:_MAX_JUMPS]))
    votes = Counter(filter(None, map(cold_part_at, starts)))
    return [hot, *(part for part, _ in votes.most_common(1))]


def _cold_part_at(module: ElfModule, start: int) -> range:
    found = module.frames.function_at(start)
    if found is None or not found.rows:
        return range(0)
    cfa = found.rows[0].rule.cfa
    has_frame = cfa.expression is None and cfa.offset != _EMPTY_FRAME
    return range(found.start, found.end) if has_frame else range(0)
