"""Finds the frames of a file's code that has no unwind rules, by following it to its return.

That is mostly hand-written assembly. Its functions run to many thousands of instructions, realign
the stack, keep the old stack pointer wherever there is room, and call helpers by conventions of
their own. A file does not change, so each answer is kept for all the instructions that share it.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import FlowControl, Instruction, Mnemonic

from tidprof.arch.inference import Inference, ReadCode
from tidprof.arch.symbolic import Sum, Value, expression_of, registers_in
from tidprof.arch.x86_64.conventions import CALLEE_SAVED, PC, SP, call_distance
from tidprof.arch.x86_64.frame_reader import instructions_from
from tidprof.arch.x86_64.machine import Machine
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Saved
from tidprof.support.bounded_cache import BoundedCache

# About 50 ms of work, once. The longest matrix kernels need a third of it.
_MAX_INSTRUCTIONS = 20_000
# Whether a function returns may depend on whether those that it calls do.
_MAX_CALL_DEPTH = 3
# About 10 MB.
_MAX_KNOWN = 100_000
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_NOT_CALLS = (Mnemonic.SYSCALL, Mnemonic.SYSENTER)


class _Answer(NamedTuple):
    inference: Inference
    # It holds wherever these registers have the same values, and nothing more has been saved.
    registers: frozenset[int]


class _Path(NamedTuple):
    machine: Machine
    # The stack pointer at each call on the way, and the callee, which is 0 if it is unknown.
    calls: tuple[tuple[Value, int], ...] = ()
    # Stretches of the way, each with the registers that had been written before its last address.
    trail: tuple[tuple[list[int], frozenset[int]], ...] = ()
    # False once it has guessed where an indirect jump leads.
    is_certain: bool = True


class AssemblyReader:
    """Infers the frames of one file's hand-written code, and remembers the answers.

    Addresses are those of the file.
    """

    def __init__(self, read: ReadCode) -> None:
        self._read = read
        self._known = BoundedCache[int, _Answer](_MAX_KNOWN)
        self._returns = BoundedCache[int, bool](_MAX_KNOWN)

    def infer(self, pc: int, after_call: bool) -> Inference | None:
        start = _Path(Machine())
        if after_call:
            distance = call_distance(self._read(pc - 5, 5))
            callee = 0 if distance is None else pc + distance
            start = start._replace(calls=(((SP, 0), callee),))
        answer = self._search(pc, start, depth=0)
        return None if answer is None else answer.inference

    def _search(self, pc: int, start: _Path, depth: int) -> _Answer | None:
        """Certain paths go first, and of those the one that is furthest on, towards the end."""
        order = itertools.count()
        paths = [(False, -pc, next(order), start)]
        visited: set[int] = set()
        while paths and len(visited) < _MAX_INSTRUCTIONS:
            _, address, _, path = heapq.heappop(paths)
            for outcome in self._follow(-address, path, visited, depth):
                if isinstance(outcome, _Answer):
                    return outcome
                target, onward = outcome
                heapq.heappush(paths, (not onward.is_certain, -target, next(order), onward))
        return None

    def _follow(
        self, start: int, path: _Path, visited: set[int], depth: int
    ) -> Iterator[_Answer | tuple[int, _Path]]:
        """Runs up to the next jump. Gives the answer, or the paths that go on from there."""
        machine, written = path.machine, path.machine.written()
        passed: list[int] = []
        for instruction in instructions_from(start, self._read, visited, _MAX_INSTRUCTIONS):
            if machine.count_written() != len(written):
                path = path._replace(trail=(*path.trail, (passed, written)))
                passed, written = [], machine.written()
            passed.append(instruction.ip)
            flow, answer = instruction.flow_control, self._known.find(instruction.ip)
            if answer is None or answer.registers & written or machine.has_saved_any():
                answer = _returning(machine) if flow == FlowControl.RETURN else None
            if answer is not None:
                path = path._replace(trail=(*path.trail, (passed, written)))
                if self._calls_return(path, answer, depth):
                    yield self._accept(answer, path)
                return
            if flow == FlowControl.NEXT or instruction.mnemonic in _NOT_CALLS:
                machine.run(instruction)
            elif flow in _CALLS:
                # No register counts as lost: code that relies on one knows that it is kept.
                call = machine.get(SP), instruction.near_branch_target
                path = path._replace(calls=(*path.calls, call))
            elif flow != FlowControl.RETURN:
                path = path._replace(trail=(*path.trail, (passed, written)))
                yield from _ways_on(instruction, path)
                return

    def _calls_return(self, path: _Path, answer: _Answer, depth: int) -> bool:
        """After a call that never returns comes the next function, which returns at that height.

        Compiled code has the stack aligned otherwise at a call, but assembly need not.
        """
        assert answer.inference.rule is not None
        cfa = answer.inference.rule.cfa
        height = (cfa.register, cfa.offset - 8) if cfa.expression is None else None
        return all(self._does_return(to, depth) for sp, to in path.calls if sp == height)

    def _does_return(self, function: int, depth: int) -> bool:
        if (returns := self._returns.find(function)) is None:
            if not function or depth == _MAX_CALL_DEPTH:
                return not function  # what is called through a register is nearly never `abort`
            answer = self._search(function, _Path(Machine()), depth + 1)
            returns = self._returns.put(function, bool(answer and answer.inference.is_certain))
        return returns

    def _accept(self, answer: _Answer, path: _Path) -> _Answer:
        if not path.is_certain:
            answer = answer._replace(inference=answer.inference._replace(is_certain=False))
        for addresses, written in path.trail:
            if answer.registers & written or not answer.inference.is_certain:
                break
            for address in addresses:
                self._known.put(address, answer)
        return answer


def _ways_on(jump: Instruction, path: _Path) -> Iterator[tuple[int, _Path]]:
    if jump.flow_control == FlowControl.INDIRECT_BRANCH:
        # What follows is one of a table's cases, or else another function. Either has on the stack
        # what the true target has, if that is a case or a tail call.
        yield jump.next_ip, path._replace(is_certain=False)
        return
    yield jump.near_branch_target, path
    if jump.flow_control == FlowControl.CONDITIONAL_BRANCH:
        yield jump.next_ip, path._replace(machine=path.machine.copy())


def _returning(machine: Machine) -> _Answer | None:
    """The rule that gives what the registers hold at a return, from what they held at the start."""
    base, offset = top = machine.get(SP, 8)
    expression = expression_of(top)
    if expression is None or machine.has_stored(machine.get(SP)):
        return None
    cfa = Cfa(base, offset) if isinstance(base, int) else Cfa(expression=expression)
    needed, saved = registers_in(top), []
    for register in CALLEE_SAVED:
        value = source, plus = machine.get(register)
        slot = source if isinstance(source, tuple) and not plus else None
        if slot is not None and slot[0] == base:
            saved.append(RegisterRule(register, Saved.AT_OFFSET, slot[1] - offset))
        elif slot is not None and (address := expression_of(slot)):
            saved.append(RegisterRule(register, Saved.AT_EXPRESSION, 0, address))
        elif isinstance(source, Sum) or plus or not expression_of(value):
            saved.append(RegisterRule(register, Saved.UNDEFINED))
            continue
        elif isinstance(source, int) and source != register:
            saved.append(RegisterRule(register, Saved.IN_REGISTER, source))
        needed |= registers_in(value)
    rule = FrameRule(cfa, (*saved, RegisterRule(PC, Saved.AT_OFFSET, -8)), PC)
    return _Answer(Inference(rule, is_in_file=True), needed)
