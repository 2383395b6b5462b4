"""Pairs a script's runs of frames with the native calls that run them, by counting both."""

from collections.abc import Sequence
from itertools import chain

from tidprof.runtimes.scripts.notes import UNKNOWN_POSITION, Position

# By index among the native frames, from the leaf. Runs beyond the end of a cut walk have
# indices that go on from there.
Places = dict[int, list[Position]]


def place_by_count(
    runs: list[list[Position]], has_all_runs: bool, loops: Sequence[int], beyond: int | None
) -> Places:
    """For a runtime that keeps nothing on the C stack by which to tell. All is from the leaf.

    `beyond` is the index after the last frame of a walk that was cut. Whatever the counts, the
    script's frames keep their order, and none is left out.
    """
    spare = len(runs) - len(loops)
    if not has_all_runs:
        # The last run may lack its outer frames.
        runs = [*runs[:-1], [*chain(*runs[-1:]), UNKNOWN_POSITION]]
    elif beyond is None and loops and spare == 1:
        # A frame is linked in before its loop is called, and out after that has returned.
        runs = [runs[0] + runs[1], *runs[2:]]
    elif beyond is None and spare == -1:
        return dict(zip(loops, [[], *runs], strict=True))
    places = dict(zip(loops, runs, strict=False))
    if beyond is not None:
        places.update(enumerate(runs[len(loops) :], beyond))
    elif len(runs) > len(loops):
        last = loops[-1] if loops else 0
        places[last] = [*places.get(last, ()), *chain(*runs[len(loops) :])]
    return places
