"""Where x86-64 code leaves its own block of memory."""

from collections.abc import Iterator

from iced_x86 import FlowControl

from tidprof.arch.exits import Exit, Way, find_exits
from tidprof.arch.inference import ReadCode
from tidprof.arch.x86_64.conventions import SP
from tidprof.arch.x86_64.frame_reader import instructions_from
from tidprof.arch.x86_64.machine import Machine

_WAYS = {
    FlowControl.NEXT: Way.ON,
    FlowControl.CALL: Way.CALL,
    FlowControl.INDIRECT_CALL: Way.CALL,
    FlowControl.UNCONDITIONAL_BRANCH: Way.JUMP,
    FlowControl.INDIRECT_BRANCH: Way.INDIRECT_JUMP,
    FlowControl.RETURN: Way.RETURN,
}


def exits(pc: int, read: ReadCode, block: range) -> Iterator[Exit]:
    def follow(start: int, machine: Machine, visited: set[int]) -> Iterator[tuple[Way, int]]:
        for instruction in instructions_from(start, read, visited):
            way = _WAYS.get(instruction.flow_control, Way.BRANCH)
            yield way, instruction.near_branch_target
            if way is Way.CALL:
                machine.call()
            elif way is Way.ON:
                machine.run(instruction)

    return find_exits(pc, Machine(), follow, block, SP)
