"""Finds the native call of the interpreter's loop that runs each Python frame."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from tidprof.profile.model import Frame
from tidprof.runtimes.scripts.notes import UNKNOWN_POSITION, Position, Run, State
from tidprof.runtimes.scripts.placement import Places, place_by_count

LOOP = "_PyEval_EvalFrameDefault"


class NativeStack(NamedTuple):
    """A sample's native frames, from the leaf."""

    frame: Callable[[int], Frame]
    stack_pointers: Sequence[int]
    # The frames that are named as the loop, or as its cold part.
    loops: Sequence[int]
    # Whether the code of some other frame may be that of the loop.
    may_be_loop: Callable[[int], bool]
    is_cut: bool


def placement_for(minor: int) -> Callable[[list[State], NativeStack], Places]:
    return _place_runs if minor > 10 else _place_frames if minor == 10 else _count_frames


def _place_runs(states: list[State], stack: NativeStack) -> Places:
    """From 3.11 on, where the kernel has told which frames belong to which anchor."""
    states = [state for state in states if _is_of_this_thread(state, stack)]
    runs = [run for state in states for run in state.runs if run.anchor]
    if len(states) > 1:
        runs.sort(key=attrgetter("anchor"))
    places = {}
    for run, index in zip(runs, _locate(runs, stack), strict=True):
        if index is not None:
            # A frame that has not started has no callees: those are left from an earlier call.
            places[index] = run.positions[-1:] if run.is_starting else run.positions
        elif run.positions and not _is_entering_loop(stack):
            places.setdefault(_index_of(run.anchor, stack), [UNKNOWN_POSITION])
    if len(states) == 1 and len(states[0].runs) > len(runs):
        # The stack is too deep to be noted whole, and ends in a run that has no anchor.
        after = max(places, default=-1) + 1
        index = _next_loop(after, stack)
        if index is not None:
            places[index] = [*states[0].runs[-1].positions, UNKNOWN_POSITION]
        elif states[0].runs[-1].positions:
            places[min(after, len(stack.stack_pointers))] = [UNKNOWN_POSITION]
    return places


def _place_frames(states: list[State], stack: NativeStack) -> Places:
    """For 3.10, where each frame has a call of the loop, but nothing links the two."""
    places: Places = {}
    for state in (state for state in states if _is_of_this_thread(state, stack)):
        located = _locate([run for run in state.runs if run.anchor], stack)
        indices = [index for index in located if index is not None]
        runs = _split(state, len(indices))
        if not state.is_whole:
            places.update(zip(indices, runs, strict=False))
        # The innermost call may be between linking the one and linking the other.
        elif abs(len(runs) - len(indices)) <= 1:
            places.update(zip(reversed(indices), reversed(runs), strict=False))
        else:
            places.update({index: [UNKNOWN_POSITION] for index in indices or [0]})
    return places


def _count_frames(states: list[State], stack: NativeStack) -> Places:
    """Up to 3.9, where each frame has a call of the loop, and that keeps nothing on the C stack."""
    if len(states) != 1:
        return {}  # nothing tells how the frames of several interpreters take turns
    beyond = len(stack.stack_pointers) if stack.is_cut else None
    *runs, last = _with_suspended(states[0])
    # 3.9 does not link a generator that passes on a throw() to its caller, so the list ends there.
    is_whole = states[0].is_whole and not last
    return place_by_count([*runs, last] if last else runs, is_whole, stack.loops, beyond)


def _is_of_this_thread(state: State, stack: NativeStack) -> bool:
    """Beyond the end of a cut walk may lie the stacks of other threads."""
    if not state.is_borrowed:
        return True
    anchor = next((run.anchor for run in state.runs if run.anchor), 0)
    pointers = stack.stack_pointers
    return bool(pointers) and pointers[0] <= anchor < pointers[-1]


def _is_entering_loop(stack: NativeStack) -> bool:
    """Until the loop has filled in what it links, that holds what an earlier call left there."""
    return 0 in stack.loops


def _index_of(anchor: int, stack: NativeStack) -> int:
    return max(sum(pointer <= anchor for pointer in stack.stack_pointers) - 1, 0)


def _next_loop(start: int, stack: NativeStack) -> int | None:
    pointers = stack.stack_pointers
    sizes = {i: pointers[i + 1] - pointers[i] for i in range(start, len(pointers) - 1)}
    named = next((i for i in stack.loops if i in sizes), None)
    if named is None:
        return None
    # Its cold part may have no name, but its frame is of the same size.
    cold = (i for i in range(start, named) if sizes[i] == sizes[named] and not stack.frame(i).named)
    return next(cold, named)


def _split(state: State, calls: int) -> list[list[Position]]:
    positions = [position for run in state.runs for position in run.positions]
    if len(positions) <= calls or not state.suspended:
        return [[position] for position in positions]
    return _with_suspended(state)[:-1]


def _with_suspended(state: State) -> list[list[Position]]:
    """A generator that passes on a throw() has no call of its own, and goes with its caller.

    The last list has those that are left with no caller.
    """
    runs: list[list[Position]] = [[]]
    for index, position in enumerate(position for run in state.runs for position in run.positions):
        runs[-1].append(position)
        if index == 0 or index not in state.suspended:
            runs.append([])
    return runs


def _locate(runs: list[Run], stack: NativeStack) -> list[int | None]:
    """None for an anchor that is in no call of the loop, such as one left from an earlier call."""
    frame, stack_pointers, loops, may_be_loop, is_cut = stack
    indices: list[int | None] = []
    last, start, is_strict = len(stack_pointers) - 1, 0, _is_entering_loop(stack)
    for anchor, _, _ in runs:
        # Not a binary search: a signal handler may have a stack of its own.
        index = start
        while index < last and not stack_pointers[index] <= anchor < stack_pointers[index + 1]:
            index += 1
        if index < last:
            # A stripped build has no name for the loop's cold part, and in a tail-call build the
            # loop's entry may be inlined in its callers.
            is_found = (
                index in loops or not frame(index).named or (not is_strict and may_be_loop(index))
            )
        else:
            is_found = is_cut and last >= 0 and anchor >= stack_pointers[last]
            if is_found and index == last and last not in loops:
                index += 1
        indices.append(index if is_found else None)
        if is_found:
            start = index + 1
    return indices
