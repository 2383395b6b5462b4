"""Runs instructions on symbols, to learn where the stack and frame pointers and the stack go."""

from iced_x86 import Instruction, Mnemonic, OpKind, Register, RegisterExt

from tidprof.arch.symbolic import Sum, SymbolicState, Value, unknown
from tidprof.arch.x86_64.conventions import CALLEE_SAVED, FP, SP

_BY_DWARF_NUMBER = (
    *(Register.RAX, Register.RDX, Register.RCX, Register.RBX),
    *(Register.RSI, Register.RDI, Register.RBP, Register.RSP),
    *(Register.R8, Register.R9, Register.R10, Register.R11),
    *(Register.R12, Register.R13, Register.R14, Register.R15),
)
_WHOLE = {register: number for number, register in enumerate(_BY_DWARF_NUMBER)}
_CONTAINING = {
    register: _WHOLE[RegisterExt.full_register(register)]
    for name, register in vars(Register).items()
    if name.isupper() and RegisterExt.is_gpr(register)
}
_MAX_DEPTH = 4
_READ_ONLY = {Mnemonic.CMP, Mnemonic.TEST, Mnemonic.BT, Mnemonic.NOP}
_IMMEDIATES = {OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64}


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


def _depth(value: Value) -> int:
    base = value[0]
    if isinstance(base, Sum):
        return 1 + max(_depth(base.left), _depth(base.right))
    return 1 + _depth(base) if isinstance(base, tuple) else 0


class Machine(SymbolicState):
    """Runs x86-64 instructions on symbols, to follow what they do to a frame.

    Implicit writes, such as those of a division, are ignored: frames are not kept that way.
    """

    clobbered = tuple(number for number in range(16) if number not in (*CALLEE_SAVED, SP))

    def run(self, instruction: Instruction) -> None:
        mnemonic = instruction.mnemonic
        if mnemonic in _READ_ONLY:
            return
        if mnemonic == Mnemonic.MOV:
            self._write(instruction, 0, self._read(instruction, 1))
        elif mnemonic in (Mnemonic.PUSH, Mnemonic.PUSHFQ):
            value = self._read(instruction, 0)
            self._registers[SP] = self.get(SP, -8)
            self._stores[self.get(SP)] = value
        elif mnemonic in (Mnemonic.POP, Mnemonic.POPFQ):
            self._write(instruction, 0, self._pop())
        elif mnemonic == Mnemonic.LEAVE:
            self._registers[SP] = self.get(FP)
            self._registers[FP] = self._pop()
        elif mnemonic == Mnemonic.LEA:
            self._write(instruction, 0, self._address(instruction) or unknown())
        elif mnemonic == Mnemonic.XCHG:
            first, second = self._read(instruction, 0), self._read(instruction, 1)
            self._write(instruction, 0, second)
            self._write(instruction, 1, first)
        elif mnemonic in (Mnemonic.ADD, Mnemonic.SUB) and instruction.op1_kind in _IMMEDIATES:
            base, offset = self._read(instruction, 0)
            amount = _signed(instruction.immediate(1))
            amount = amount if mnemonic == Mnemonic.ADD else -amount
            self._write(instruction, 0, (base, offset + amount))
        elif mnemonic == Mnemonic.ADD and instruction.op0_register == Register.RSP:
            # This undoes a realignment whose size was kept.
            total = Sum(self.get(SP), self._read(instruction, 1)), 0
            self._registers[SP] = total if _depth(total) <= _MAX_DEPTH else unknown()
        elif (register := _CONTAINING.get(instruction.op0_register)) is not None:
            self._registers[register] = unknown()

    def _pop(self) -> Value:
        value = self.load(self.get(SP))
        self._registers[SP] = self.get(SP, 8)
        return value

    def _address(self, instruction: Instruction) -> Value | None:
        base = _WHOLE.get(instruction.memory_base)
        if base is None or instruction.memory_index != Register.NONE:
            return None
        return self.get(base, _signed(instruction.memory_displacement))

    def _read(self, instruction: Instruction, operand: int) -> Value:
        if (register := _WHOLE.get(instruction.op_register(operand))) is not None:
            return self.get(register)
        if instruction.op_kind(operand) == OpKind.MEMORY and (at := self._address(instruction)):
            # Following a list would nest values without end.
            return self.load(at) if _depth(at) < _MAX_DEPTH else unknown()
        return unknown()

    def _write(self, instruction: Instruction, operand: int, value: Value) -> None:
        written = instruction.op_register(operand)
        if (register := _CONTAINING.get(written)) is not None:
            self._registers[register] = value if written in _WHOLE else unknown()
        elif instruction.op_kind(operand) == OpKind.MEMORY and (at := self._address(instruction)):
            self._stores[at] = value
