"""The trampoline that a signal handler returns to, where it comes with no rule: musl's and Go's."""

from tidprof.elf.file import EM_X86_64, ElfFile
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Row, Saved

# mov $15, %rax; syscall
_CODE = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
# Where the trampoline can be: at either instruction, or in the kernel, with the pc past its end.
_STOPS = (0, 7, 9)
# The DWARF numbers of the registers in a ucontext_t, from byte 40 on.
_CONTEXT = (8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16)


def _slot(register: int) -> bytes:
    """DW_OP_breg7, with an offset of two bytes."""
    offset = 40 + 8 * _CONTEXT.index(register)
    return bytes([0x77, offset & 0x7F | 0x80, offset >> 7])


_RULE = FrameRule(
    Cfa(expression=_slot(7) + b"\x06"),  # DW_OP_deref
    tuple(RegisterRule(number, Saved.AT_EXPRESSION, 0, _slot(number)) for number in range(17)),
    16,
    is_signal_frame=True,
)


def trampoline_row(elf: ElfFile, pc: int) -> Row | None:
    """The row starts a byte early, since a return address is looked up less one."""
    if elf.machine != EM_X86_64:
        return None
    nearby = elf.read_at(pc - len(_CODE), 2 * len(_CODE))
    for stop in _STOPS:
        if nearby.startswith(_CODE, len(_CODE) - stop):
            return Row(pc - stop - 1, pc - stop + len(_CODE), _RULE)
    return None
