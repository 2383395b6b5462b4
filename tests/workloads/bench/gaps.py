"""Reads the clock in a loop below 20 Python frames, and reports the share of time lost in gaps.

Every other call goes through native code. Usage: gaps.py SECONDS
"""

import json
import os
import sys
from pathlib import Path
from time import perf_counter

# A lap takes about a tenth of this, and no interrupt is as brief.
SHORTEST_GAP_SECONDS = 1.5e-6
WARM_UP_SECONDS = 0.3


def queued_seconds():
    """The turns of other tasks are gaps too, but no profiler's doing."""
    return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9


def watch(seconds):
    queued, lost = queued_seconds(), 0.0
    start = last = perf_counter()
    end = start + seconds
    while last < end:
        now = perf_counter()
        if now - last > SHORTEST_GAP_SECONDS:
            lost += now - last
        last = now
    queued = queued_seconds() - queued
    return (lost - queued) / (last - start - queued)


def through_native_code(depth):
    return max(map(descend, [depth - 1]))


def descend(depth):
    if depth:
        return through_native_code(depth)
    watch(WARM_UP_SECONDS)
    return watch(float(sys.argv[1]))


print("ready", flush=True)
sys.stdin.readline()
print(json.dumps({"lost_share": descend(9)}), flush=True)
os._exit(0)  # the interpreter's own ending has no Python frames
