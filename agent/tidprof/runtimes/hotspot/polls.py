"""Finds the safepoint poll that belongs to a loop, and so has the scopes of the loop's method.

Under G1 and ZGC, C2 runs a counted loop in strips. The inner loop has no poll and so no scopes,
and the poll comes right after it.
"""

from bisect import bisect_left

from tidprof.arch import new_frame_reader
from tidprof.runtimes.hotspot.blobs import Blob
from tidprof.runtimes.hotspot.shapes import native as shapes

# In bytes. C2 unrolls a short loop to some hundreds.
_LONGEST_LOOP = 2048


def poll_of_loop(blob: Blob, code: bytes, position: int) -> int | None:
    """Its index among the blob's scopes. `code` is the blob's, and `position` an offset in it."""
    positions = blob.positions
    after = bisect_left(positions, position)
    nearby = range(max(after - 1, 0), min(after + 1, len(positions)))
    polls = [index for index in nearby if shapes.POLL.match(code, positions[index])]
    if not polls:
        return None
    end = positions[after + 1] if after + 1 < len(positions) else len(code)
    jumps = list(new_frame_reader().jumps(position, code[position:end][:_LONGEST_LOOP]))
    for address, target in jumps:
        if target > position:
            continue
        inside = range(bisect_left(positions, target), bisect_left(positions, address + 1))
        if inside:
            return inside[0] if len(inside) == 1 and inside[0] in polls else None
        if after in polls and _leads_straight_to(positions[after], address, jumps):
            return after
    return None


def _leads_straight_to(poll: int, loop_end: int, jumps: list[tuple[int, int]]) -> bool:
    """Not if there is a jump on the way, or if another loop begins there."""
    way = range(loop_end + 1, poll + 1)
    return not any(at in way or (at > poll and target in way) for at, target in jumps)
