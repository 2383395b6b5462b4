"""Finds the frame of code that has no unwind information, by following it to its return.

This is the check on a frame-pointer step. In a prologue, an epilogue or a frameless function the
register still points at the caller's frame, and a blind step would skip that caller.
"""

import itertools
from collections.abc import Iterator

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

from tidprof.arch.inference import INCONCLUSIVE, USE_FRAME_POINTER, Inference, ReadCode
from tidprof.arch.symbolic import Value, register_rule
from tidprof.arch.x86_64.conventions import CALLEE_SAVED, FP, PC, SP
from tidprof.arch.x86_64.machine import Machine
from tidprof.elf.rules import Cfa, FrameRule
from tidprof.support.bounded_cache import BoundedCache

# About half a millisecond of work. Nearly all answers take under twenty instructions.
_MAX_INSTRUCTIONS = 400
_LONGEST_PROLOGUE = 16
_READ_SIZE = 256
_MAX_KNOWN_CALLEES = 8192
_DEAD_ENDS = {Mnemonic.INT3, Mnemonic.HLT, Mnemonic.UD2, Mnemonic.INVALID}
_PUSH_RBP = b"\x55"
_NOT_CALLS = {Mnemonic.SYSCALL, Mnemonic.SYSENTER}
_MAY_GO_ON = {FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH}
_WAYS_OUT = {FlowControl.RETURN, FlowControl.INDIRECT_BRANCH}
_JUMPS = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_CALLS = {FlowControl.CALL, FlowControl.INDIRECT_CALL}


class FrameReader:
    """Infers the frames of one address space's code from its instructions."""

    def __init__(self) -> None:
        self._builds_callers_frame = BoundedCache[int, bool](_MAX_KNOWN_CALLEES)

    def infer(
        self, pc: int, read: ReadCode, *, after_call: bool, keeps_frame_pointer: bool
    ) -> Inference | None:
        """None if the code returns in a way that neither pointer explains.

        `keeps_frame_pointer` says that this runtime's code calls only once it has a frame.
        """
        found = self._search(pc, read, after_call, keeps_frame_pointer, look_into_calls=True)
        if keeps_frame_pointer and after_call and found and found.rule:
            # Callees may pop their arguments, so the stack pointer is the lesser witness.
            has_frame = any(saved.register == FP for saved in found.rule.registers)
            return USE_FRAME_POINTER if has_frame else found
        return found

    @staticmethod
    def uses_frame(pc: int, code: bytes) -> bool:
        """A quick test, for code that touches no frame but its own: is that frame in use?"""
        for instruction in Decoder(64, code, ip=pc):
            if instruction.memory_base == Register.RBP:
                return True
            if instruction.op0_register in (Register.RBP, Register.RSP):
                return instruction.op1_register == Register.RBP
            if instruction.flow_control not in _MAY_GO_ON:
                return False
        return False

    @staticmethod
    def jumps(pc: int, code: bytes) -> Iterator[tuple[int, int]]:
        """The address and target of each direct jump in this code, up to its first return."""
        for instruction in Decoder(64, code, ip=pc):
            if flow := instruction.flow_control:  # FlowControl.NEXT is 0
                if flow in _JUMPS:
                    yield instruction.ip, instruction.near_branch_target
                elif flow == FlowControl.RETURN or instruction.is_invalid:
                    return

    @staticmethod
    def builds_frame(entry: int, read: ReadCode) -> bool:
        """Whether the function that starts here has a frame-pointer prologue."""
        machine = Machine()
        for instruction in itertools.islice(
            instructions_from(entry, read, set()), _LONGEST_PROLOGUE
        ):
            machine.run(instruction)
            if _has_new_frame(machine):
                return machine.get(FP) == (SP, -8)
        return False

    def _search(
        self, pc: int, read: ReadCode, after_call: bool, framed_calls: bool, look_into_calls: bool
    ) -> Inference | None:
        # Each path has where the stack pointer was at its calls. A function that seems to begin
        # or end right there is the next one: that call never returns.
        paths: list[tuple[int, Machine, tuple[Value, ...]]]
        paths = [(pc, Machine(), ((SP, 0),) if after_call else ())]
        visited: set[int] = set()
        fallback: Inference | None = INCONCLUSIVE
        starts_in_prologue = False
        while paths and len(visited) < _MAX_INSTRUCTIONS:
            start, machine, called_at = paths.pop()
            previous = Mnemonic.NOP
            for instruction in instructions_from(start, read, visited):
                flow, found = instruction.flow_control, None
                if flow == FlowControl.NEXT or instruction.mnemonic in _NOT_CALLS:
                    machine.run(instruction)
                    if instruction.op0_register == Register.RBP and _has_new_frame(machine):
                        if machine.get(FP, 8) in called_at:
                            break
                        fallback = _through_frame(machine) or fallback
                    elif instruction.ip == pc and _is_in_prologue(pc, machine, read, framed_calls):
                        starts_in_prologue = True
                        fallback = _through_frame(machine) or fallback
                elif flow == FlowControl.CONDITIONAL_BRANCH:
                    paths.append((instruction.near_branch_target, machine.copy(), called_at))
                elif flow in _WAYS_OUT and machine.get(SP) in called_at and not framed_calls:
                    break
                elif flow == FlowControl.RETURN:
                    found = _returning(machine)
                    fallback = None if fallback is INCONCLUSIVE else fallback
                elif flow in _CALLS:
                    if framed_calls:
                        found = self._at_call(instruction, machine, read, look_into_calls)
                    machine.call()
                    called_at += (machine.get(SP),)
                elif (target := _jump_target(instruction, read)) is not None:
                    paths.append((target, machine, called_at))
                elif flow == FlowControl.INDIRECT_BRANCH and _is_tail_call(instruction, previous):
                    # WebAssembly's prologue ends in a jump to the body of the best tier.
                    has_frame = _has_new_frame(machine) or (
                        starts_in_prologue and machine.get(FP) == (SP, 0)
                    )
                    found = (_through_frame if has_frame else _returning)(machine)
                    found = found and found._replace(is_certain=found.rule is None)
                if found:
                    return found
                previous = instruction.mnemonic
        return fallback

    def _at_call(
        self, call: Instruction, machine: Machine, read: ReadCode, look_into: bool
    ) -> Inference | None:
        target = call.near_branch_target
        if target and look_into and machine.get(FP) == (FP, 0):
            if (builds := self._builds_callers_frame.find(target)) is None:
                callee = self._search(target, read, False, True, look_into_calls=False)
                builds = bool(callee and callee.caller_has_no_frame)
                self._builds_callers_frame.put(target, builds)
            if builds:
                return _returning(machine)
        # V8 calls its write barrier out of line, with or without a frame, and jumps back.
        after = next(instructions_from(call.next_ip, read, set()), None) if target else None
        if after is not None and after.mnemonic in (Mnemonic.JMP, Mnemonic.POP):
            return None
        return _through_frame(machine)


def instructions_from(
    start: int, read: ReadCode, visited: set[int], limit: int = _MAX_INSTRUCTIONS
) -> Iterator[Instruction]:
    """Those that follow one another from `start`, until one never goes on to the next."""
    position = start
    while True:
        block_start = position
        for instruction in Decoder(64, read(position, _READ_SIZE), ip=position):
            if instruction.is_invalid and position > block_start:
                break  # it may only be cut off by the end of the block
            if position in visited or instruction.mnemonic in _DEAD_ENDS:
                return
            visited.add(position)
            yield instruction
            if instruction.mnemonic in (Mnemonic.JMP, Mnemonic.RET):
                return
            if len(visited) >= limit:
                return
            position = instruction.next_ip
        if position == block_start:
            return


def _jump_target(jump: Instruction, read: ReadCode) -> int | None:
    if jump.flow_control == FlowControl.UNCONDITIONAL_BRANCH:
        return jump.near_branch_target
    # A far jump keeps its target among the code. A GOT slot is not code, so it reads as nothing.
    if jump.is_ip_rel_memory_operand and len(slot := read(jump.ip_rel_memory_address, 8)) == 8:
        return int.from_bytes(slot, "little")
    return None


def _is_tail_call(jump: Instruction, previous: int) -> bool:
    """A switch jumps through an indexed table, or to a base plus an entry of one."""
    if jump.op0_kind == OpKind.MEMORY:
        return jump.memory_index == Register.NONE
    return previous != Mnemonic.ADD or jump.op0_register == Register.RCX


def _has_new_frame(machine: Machine) -> bool:
    return machine.get(FP)[0] == SP and machine.load(machine.get(FP)) == (FP, 0)


def _is_in_prologue(pc: int, machine: Machine, read: ReadCode, keeps_frame_pointer: bool) -> bool:
    """Whether the one instruction that has run, at `pc`, is the `mov rbp, rsp` after `push rbp`."""
    return machine.get(FP) == (SP, 0) and (keeps_frame_pointer or read(pc - 1, 1) == _PUSH_RBP)


def _through_frame(machine: Machine) -> Inference | None:
    """The answer if the frame pointer, as it now is, points at this function's frame."""
    return _explain(
        machine.load(machine.get(FP, 8)), {FP: machine.load(machine.get(FP))}, machine.get(FP, 16)
    )


def _returning(machine: Machine) -> Inference | None:
    registers = {register: machine.get(register) for register in CALLEE_SAVED}
    found = _explain(machine.load(machine.get(SP)), registers, machine.get(SP, 8))
    if found is None and machine.has_stored(machine.get(SP)):
        # "push target; ret" is a jump, and the return address is the next word.
        return _explain(machine.load(machine.get(SP, 8)), registers, machine.get(SP, 16))
    return found


def _explain(pc: Value, registers: dict[int, Value], sp: Value) -> Inference | None:
    """Turn the caller's registers, in terms of those at the start, into a rule."""
    if registers[FP] == ((FP, 0), 0):
        return USE_FRAME_POINTER
    slot, plus = pc
    if plus:
        return None
    if isinstance(slot, tuple) and slot[0] in (SP, *CALLEE_SAVED):
        cfa = Cfa(slot[0], slot[1] + 8)
    elif isinstance(slot, int) and slot >= 0:
        cfa = Cfa(SP, max(sp[1], 0) if sp[0] == SP else 0)
    else:
        return None
    # Returning with the frame pointer on the stack means having built the caller's frame.
    builds_frame = registers[FP][0] == SP
    if builds_frame:
        cfa = Cfa(SP, registers[FP][1] + 8)
        registers = {FP: (FP, 0)}
    saved = [
        register_rule(register, value, cfa)
        for register in (*CALLEE_SAVED, PC)
        if (value := pc if register == PC else registers.get(register)) != (register, 0)
    ]
    return Inference(FrameRule(cfa, tuple(saved), PC), caller_has_no_frame=builds_frame)
