"""Finds the native call of the interpreter's loop that runs each Python frame."""

from collections.abc import Sequence
from operator import attrgetter

from tidprof.profile.model import Frame
from tidprof.runtimes.cpython.notes import UNKNOWN_POSITION, Position, Run, State

LOOP = "_PyEval_EvalFrameDefault"

# By index among the native frames, from the leaf. Runs beyond the end of a cut walk have
# indices that go on from there.
Places = dict[int, list[Position]]


def place_runs(states: list[State], frames: list[Frame], stack_pointers: Sequence[int]) -> Places:
    """From 3.11 on, where the kernel has told which frames belong to which anchor."""
    runs = [run for state in states for run in state.runs if run.anchor]
    if len(states) > 1:
        runs.sort(key=attrgetter("anchor"))
    places = {}
    for run, index in zip(runs, _locate(runs, frames, stack_pointers), strict=True):
        if index is not None:
            # A frame that has not started has no callees: those are left from an earlier call.
            is_starting = run.positions and run.positions[-1][1] < 0
            places[index] = run.positions[-1:] if is_starting else run.positions
    if len(states) == 1 and len(states[0].runs) > len(runs):
        # The stack is too deep to be noted whole, and ends in a run that has no anchor.
        index = _next_loop(max(places, default=-1) + 1, frames, stack_pointers)
        if index is not None:
            places[index] = [*states[0].runs[-1].positions, UNKNOWN_POSITION]
    return places


def place_frames(states: list[State], frames: list[Frame], stack_pointers: Sequence[int]) -> Places:
    """For 3.10, where each frame has a call of the loop, but nothing links the two."""
    places: Places = {}
    for state in states:
        located = _locate([run for run in state.runs if run.anchor], frames, stack_pointers)
        indices = [index for index in located if index is not None]
        runs = _split(state, len(indices))
        if not state.is_whole:
            places.update(zip(indices, runs, strict=False))
        # The innermost call may be between linking the one and linking the other.
        elif abs(len(runs) - len(indices)) <= 1:
            places.update(zip(reversed(indices), reversed(runs), strict=False))
    return places


def _next_loop(start: int, frames: list[Frame], stack_pointers: Sequence[int]) -> int | None:
    sizes = {i: stack_pointers[i + 1] - stack_pointers[i] for i in range(start, len(frames) - 1)}
    named = next((i for i in sizes if frames[i].function.startswith(LOOP)), None)
    if named is None:
        return None
    # Its cold part may have no name, but its frame is of the same size.
    cold = (i for i in range(start, named) if not frames[i].named and sizes[i] == sizes[named])
    return next(cold, named)


def _split(state: State, calls: int) -> list[list[Position]]:
    positions = [position for run in state.runs for position in run.positions]
    if len(positions) <= calls or not state.suspended:
        return [[position] for position in positions]
    # A generator that passes on a throw() has no call of its own, and goes with its caller.
    runs: list[list[Position]] = [[]]
    for index, position in enumerate(positions):
        runs[-1].append(position)
        if index == 0 or index not in state.suspended:
            runs.append([])
    return runs[:-1]


def _locate(
    runs: list[Run], frames: list[Frame], stack_pointers: Sequence[int]
) -> list[int | None]:
    """None for an anchor that is in no call of the loop, such as one left from an earlier call."""
    indices: list[int | None] = []
    last, start = len(frames) - 1, 0
    for anchor, _ in runs:
        # Not a binary search: a signal handler may have a stack of its own.
        index = start
        while index < last and not stack_pointers[index] <= anchor < stack_pointers[index + 1]:
            index += 1
        if index < last:
            # A stripped build has no name for the loop's cold part.
            frame = frames[index]
            is_found = not frame.named or frame.function.startswith(LOOP)
        else:
            is_found = last >= 0 and anchor >= stack_pointers[last]
            if is_found and index == last and not frames[last].function.startswith(LOOP):
                index += 1
        indices.append(index if is_found else None)
        if is_found:
            start = index + 1
    return indices
