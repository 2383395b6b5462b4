"""A thread's registers and the copy of its stack, unwound one frame at a time."""

import struct
from typing import NamedTuple

from tidprof.arch import native
from tidprof.elf.expression import ExpressionError, evaluate
from tidprof.elf.rules import FrameRule, RegisterRule, Saved
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.profile.cuts import Cut, CutError

# A stack is copied in pieces of this size, whatever the size of the machine's own pages.
COPY_PAGE_SIZE = 4096
_WORD_MASK = (1 << 64) - 1
_read_word = struct.Struct("Q").unpack_from
_KEPT_BY_CALLS = frozenset((*native.CALLEE_SAVED, native.SP, native.PC))
_AT_OFFSET = Saved.AT_OFFSET


class StackCopy(NamedTuple):
    """The parts of a thread's stack that came with a sample."""

    # By address.
    pages: dict[int, bytes]
    # The bytes from the stack pointer on, which come even where no pages do.
    top: bytes = b""
    top_address: int = 0


class UnknownRegisterError(CutError):
    """A rule needs a register that the walk has not kept track of."""

    def __init__(self) -> None:
        super().__init__(Cut.BAD_RULE)


class MachineState:
    """The registers of the frame that a walk has reached, and the memory that it may read."""

    def __init__(self, copy: StackCopy, registers: dict[int, int]) -> None:
        # A negative value is the complement of the address at which the register was saved.
        # Most saved registers are never needed, so they are never read.
        self._registers = registers
        self._pages, self._top, self._top_address = copy

    def read_word(self, address: int) -> int:
        offset = address % COPY_PAGE_SIZE
        data = self._pages.get(address - offset)
        if data is None:
            data, offset = self._top, address - self._top_address
        elif offset > COPY_PAGE_SIZE - 8:
            data += self._pages.get(address - offset + COPY_PAGE_SIZE, b"")
        if not 0 <= offset <= len(data) - 8:
            raise CutError(Cut.STACK_NOT_COPIED)
        word: int = _read_word(data, offset)[0]
        return word

    def get(self, register: int) -> int:
        value = self._registers.get(register)
        if value is None:
            raise UnknownRegisterError
        return value if value >= 0 else self.read_word(~value)

    def frame_address(self, rule: FrameRule) -> int:
        register, offset, expression = rule.cfa
        if expression is None:
            return self.get(register) + offset & _WORD_MASK
        return self._evaluate(expression)

    def callers_registers(self, rule: FrameRule, cfa: int) -> dict[int, int]:
        registers = self._registers.copy()
        registers[native.SP] = cfa
        for saved in rule.registers:
            if saved.how is _AT_OFFSET:
                registers[saved.register] = ~(cfa + saved.operand & _WORD_MASK)
            elif (value := self._recover(saved, cfa)) is None:
                registers.pop(saved.register, None)
            else:
                registers[saved.register] = value
        # What the link register held before the call is lost.
        pc = registers.pop(rule.return_register, None)
        if pc is None:
            raise UnknownRegisterError
        registers[native.PC] = (pc if pc >= 0 else self.read_word(~pc)) & ADDRESS_MASK
        return registers

    def become(self, registers: dict[int, int]) -> None:
        self._registers = registers

    def set(self, register: int, value: int) -> None:
        self._registers[register] = value

    @property
    def knows_scratch_registers(self) -> bool:
        return not self._registers.keys() <= _KEPT_BY_CALLS

    def forget_scratch_registers(self) -> None:
        """Past a call, generated code can count only on the registers that callees preserve.

        Assembly may keep its frame's address in any, since it knows what its helpers leave alone.
        """
        self._registers = {r: self._registers[r] for r in self._registers.keys() & _KEPT_BY_CALLS}

    def _recover(self, saved: RegisterRule, cfa: int) -> int | None:
        match saved.how:
            case Saved.SAME_VALUE:
                return self._registers.get(saved.register)
            case Saved.IN_REGISTER:
                return self._registers.get(saved.operand)
            case Saved.IS_OFFSET:
                return cfa + saved.operand & _WORD_MASK
            case Saved.AT_EXPRESSION:
                return ~self._evaluate(saved.expression, cfa)
            case Saved.IS_EXPRESSION:
                return self._evaluate(saved.expression, cfa)
        return None

    def _evaluate(self, expression: bytes, initial: int | None = None) -> int:
        try:
            return evaluate(expression, self.get, self.read_word, initial) & _WORD_MASK
        except ExpressionError:
            raise CutError(Cut.BAD_RULE) from None
