"""Follows code to where it leaves its own block of memory, to learn what it has on the stack."""

from collections import Counter
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from tidprof.arch.symbolic import SymbolicState

State = TypeVar("State", bound=SymbolicState)


class Way(Enum):
    """Where an instruction passes control to."""

    ON = auto()
    CALL = auto()
    BRANCH = auto()
    JUMP = auto()
    INDIRECT_JUMP = auto()
    RETURN = auto()
    # No instruction's: the state, at the height of stack at which most of the code runs.
    STAY = auto()


class Exit(NamedTuple):
    """One way out of a block of code, and the registers and stack at that point."""

    way: Way
    # The registers and the stack at that point, in terms of those at the start.
    machine: SymbolicState


def find_exits(
    pc: int,
    initial: State,
    follow: Callable[[int, State, set[int]], Iterator[tuple[Way, int]]],
    block: range,
    stack_pointer: int,
) -> Iterator[Exit]:
    """Those within some hundred instructions, the straightest first, and last of all STAY.

    `follow` gives each instruction's way and target before it runs it, and skips those visited.
    """
    paths = [(pc, initial)]
    visited: set[int] = set()
    heights: Counter[int] = Counter()
    states: dict[int, State] = {}
    while paths:
        start, machine = paths.pop()
        for way, target in follow(start, machine, visited):
            base, height = machine.get(stack_pointer)
            if base == stack_pointer:
                heights[height] += 1
                if height not in states:
                    states[height] = machine.copy()
            if way in (Way.BRANCH, Way.JUMP) and target in block:
                paths.append((target, machine.copy()))
            elif way in (Way.JUMP, Way.INDIRECT_JUMP, Way.RETURN):
                yield Exit(way, machine)
    for height, _ in heights.most_common(1):
        yield Exit(Way.STAY, states[height])
