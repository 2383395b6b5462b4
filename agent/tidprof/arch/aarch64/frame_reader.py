"""Finds the frame of code that has no unwind information, by following it to its return.

This is the check on a frame-pointer step. In a prologue, an epilogue or a frameless function the
return address is in the link register, and a blind step would skip that caller.
"""

import itertools
from collections.abc import Iterator

from tidprof.arch.aarch64.conventions import CALLEE_SAVED, FP, LINK, SP
from tidprof.arch.aarch64.instructions import Instruction, decode, instructions_from
from tidprof.arch.aarch64.machine import Machine
from tidprof.arch.exits import Way
from tidprof.arch.inference import INCONCLUSIVE, USE_FRAME_POINTER, Inference, ReadCode
from tidprof.arch.symbolic import Value, register_rule
from tidprof.elf.rules import Cfa, FrameRule, Saved

_LONGEST_PROLOGUE = 16


class FrameReader:
    """Infers the frames of one address space's code from its instructions."""

    def infer(
        self, pc: int, read: ReadCode, *, after_call: bool, keeps_frame_pointer: bool
    ) -> Inference | None:
        """None if the code returns in a way that neither pointer explains.

        `keeps_frame_pointer` says that this runtime's code calls only once it has a frame.
        """
        initial = Machine()
        if after_call:
            if keeps_frame_pointer and not _pops_link_register(pc, read):
                return USE_FRAME_POINTER
            initial.call()
        paths = [(pc, initial)]
        visited: set[int] = set()
        fallback: Inference | None = INCONCLUSIVE
        while paths:
            start, machine = paths.pop()
            previous = 0
            for instruction in instructions_from(start, read, visited):
                way, found = instruction.way, None
                if way in (Way.BRANCH, Way.JUMP):
                    paths.append((instruction.target, machine.copy()))
                elif way is Way.RETURN:
                    found = _leaving(instruction, machine, keeps_frame_pointer)
                    fallback = None if fallback is INCONCLUSIVE else fallback
                elif way is Way.INDIRECT_JUMP:
                    if _is_tail_call(previous):
                        found = _leaving(instruction, machine, keeps_frame_pointer)
                    if found and not found.is_certain:
                        found, fallback = None, found
                elif keeps_frame_pointer:
                    found = _run_until_framed(instruction, machine, read)
                else:
                    machine.run(instruction)
                if found:
                    return found
                previous = instruction.word
        return fallback

    @staticmethod
    def uses_frame(pc: int, code: bytes) -> bool:
        """A quick test, for code that touches no frame but its own: is that frame in use?"""
        for instruction in instructions_from(pc, lambda at, _: code[at - pc :], set()):
            word = instruction.word
            is_transfer = word & 0x2A00_0000 == 0x2800_0000
            if is_transfer and word >> 5 & 31 == FP:
                return True
            if instruction.way not in (Way.ON, Way.BRANCH) or word & 31 in (FP, LINK):
                return False
        return False

    @staticmethod
    def jumps(pc: int, code: bytes) -> Iterator[tuple[int, int]]:
        """The address and target of each direct jump in this code, up to its first return."""
        for index, word in enumerate(memoryview(code)[: len(code) & -4].cast("I")):
            instruction = decode(pc + 4 * index, word)
            if instruction.way is Way.RETURN:
                return
            if instruction.way in (Way.BRANCH, Way.JUMP):
                yield instruction.address, instruction.target

    @staticmethod
    def builds_frame(entry: int, read: ReadCode) -> bool:
        """Whether the function that starts here has a frame-pointer prologue."""
        machine = Machine()
        prologue = itertools.islice(instructions_from(entry, read, set()), _LONGEST_PROLOGUE)
        for instruction in prologue:
            machine.run(instruction)
            if machine.get(FP)[0] == SP:
                return machine.load(machine.get(FP)) == (FP, 0)
        return False


def _run_until_framed(
    instruction: Instruction, machine: Machine, read: ReadCode
) -> Inference | None:
    """Answers as soon as the frame pointer is known to point at this function's frame."""
    # V8 calls its write barrier with or without a frame. Without, it pushes the link register.
    is_framed_call = instruction.way is Way.CALL and not (
        machine.has_saved(LINK) or _pops_link_register(instruction.address + 4, read)
    )
    machine.run(instruction)
    if machine.get(FP)[0] == SP:
        pc, fp = machine.load(machine.get(FP, 8)), machine.load(machine.get(FP))
        return _explain(pc, {FP: fp}, machine.get(FP, 16))
    source = machine.get(FP)[0]
    is_reloaded = isinstance(source, tuple) and source[0] in (SP, FP)
    return USE_FRAME_POINTER if is_framed_call or is_reloaded else None


def _pops_link_register(address: int, read: ReadCode) -> bool:
    """Without the frame pointer."""
    machine = Machine()
    for instruction in itertools.islice(instructions_from(address, read, set()), 1):
        machine.run(instruction)
    return machine.get(LINK)[0] in ((SP, 0), (SP, 8)) and machine.get(FP) == (FP, 0)


def _is_tail_call(previous: int) -> bool:
    """Going by the instruction before a jump through a register."""
    is_switch = previous & 0xFF00_0000 == 0x8B00_0000  # it adds an entry of a table to a base
    # ldr x17, [x26, #n]: V8's baseline code leaves it to a builtin to remove its frame.
    return not is_switch and previous & 0xFFC0_03FF != 0xF940_0351


def _leaving(instruction: Instruction, machine: Machine, pops_arguments: bool) -> Inference | None:
    through = instruction.word >> 5 & 31
    is_return = instruction.way is Way.RETURN
    pc, sp = machine.get(through if is_return and through != SP else LINK), machine.get(SP)
    if pops_arguments and sp[0] != SP:
        sp = SP, 0
    found = _explain(pc, {register: machine.get(register) for register in CALLEE_SAVED}, sp)
    # The link register is also set after a call has returned, so a jump proves nothing by it.
    return found and found._replace(is_certain=is_return or pc != (LINK, 0))


def _explain(pc: Value, registers: dict[int, Value], sp: Value) -> Inference | None:
    """Turn the caller's registers, in terms of those at the start, into a rule."""
    base, offset = sp
    if not isinstance(base, int) or base not in (SP, FP):
        return None
    cfa = Cfa(base, max(offset, 0))
    saved = [
        register_rule(register, value, cfa)
        for register in (*CALLEE_SAVED, LINK)
        if (value := pc if register == LINK else registers.get(register)) != (register, 0)
    ]
    is_lost = any(rule.register == LINK and rule.how is Saved.UNDEFINED for rule in saved)
    return None if is_lost else Inference(FrameRule(cfa, tuple(saved), LINK))
