"""Follows code to where it leaves its own block of memory, to learn what it has on the stack."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from iced_x86 import FlowControl

from tidprof.arch.inference import ReadCode
from tidprof.arch.x86_64.conventions import SP
from tidprof.arch.x86_64.frame_reader import instructions_from
from tidprof.arch.x86_64.symbolic import Machine

_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)


class Way(Enum):
    RETURN = auto()
    JUMP = auto()
    INDIRECT_JUMP = auto()
    # Not an exit: the state, at the height of stack at which most of the code runs.
    STAY = auto()


class Exit(NamedTuple):
    way: Way
    # The registers and the stack at that point, in terms of those at the start.
    machine: Machine


def exits(pc: int, read: ReadCode, block: range) -> Iterator[Exit]:
    """Those within some hundred instructions, the straightest first, and last of all STAY."""
    paths = [(pc, Machine())]
    visited: set[int] = set()
    heights: Counter[int] = Counter()
    states: dict[int, Machine] = {}
    while paths:
        start, machine = paths.pop()
        for instruction in instructions_from(start, read, visited):
            base, height = machine.get(SP)
            if base == SP:
                heights[height] += 1
                if height not in states:
                    states[height] = machine.copy()
            flow, target = instruction.flow_control, instruction.near_branch_target
            if flow == FlowControl.RETURN:
                yield Exit(Way.RETURN, machine)
            elif flow == FlowControl.INDIRECT_BRANCH:
                yield Exit(Way.INDIRECT_JUMP, machine)
            elif flow in _CALLS:
                machine.call()
            elif flow == FlowControl.NEXT:
                machine.run(instruction)
            elif target in block:
                paths.append((target, machine.copy()))
            elif flow == FlowControl.UNCONDITIONAL_BRANCH:
                yield Exit(Way.JUMP, machine)
    for height, _ in heights.most_common(1):
        yield Exit(Way.STAY, states[height])
