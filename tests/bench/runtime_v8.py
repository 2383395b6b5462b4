"""What the agent costs on the TypeScript compiler, and how its profile compares with V8's own.

Usage: python -m tests.bench.runtime_v8 [cost|compare] [node-22]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.bench.agent_cost import cpu_seconds, measure
from tests.live.recording import recording
from tests.live.running import Running
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS

PACKAGES = ("typescript@5.9.3", "@types/node@20.19.43")
SCRIPT = WORKLOADS / "node/typescript.js"
COLLECTOR = "(garbage collector)"
NO_FUNCTION = "(program)", 0


def cost(node, directory):
    with Running(node, SCRIPT, 600, cwd=directory) as compiler:
        compiler.await_line("ready")
        began = time.monotonic()
        read = measure(compiler.pid, warm_up=60, seconds=20)
        unread = measure(compiler.pid, "--no-runtimes", warm_up=20, seconds=20)
        busy = cpu_seconds(compiler.pid) / (time.monotonic() - began)
    print(f"the compiler had {busy:.0%} of a core; with less than one, the agent has less to do")
    print(f"with --no-runtimes: {unread.share_of_a_core:.2%}, {unread.resident_megabytes:.0f} MB")
    results = {
        f"{read.share_of_a_core:.2%} of a core (1%)": read.share_of_a_core <= 0.01,
        f"{read.resident_megabytes:.0f} MB resident (150 MB)": read.resident_megabytes <= 150,
        f"{read.share_of_walks_in_kernel:.1%} of walks finish in the kernel (50%)": (
            read.share_of_walks_in_kernel > 0.5
        ),
    }
    for text, is_met in results.items():
        print("ok  " if is_met else "MISS", text)
    return all(results.values())


def own_profile(path):
    """Samples by innermost function. V8 counts lines from 0, and leaves out an empty name."""
    nodes = {node["id"]: node for node in json.loads(path.read_text())["nodes"]}
    counts = Counter()
    for node in nodes.values():
        frame = node["callFrame"]
        counts[frame["functionName"] or "(anonymous)", frame["lineNumber"] + 1] += node["hitCount"]
    return counts


def compare(node, directory):
    """Both profilers watch the same run. V8 counts a builtin's time as its caller's."""
    flags = ("--cpu-prof", "--cpu-prof-name=own.json", "--cpu-prof-interval=5000")
    with recording("--", node, *flags, SCRIPT, 10, rate=199, cwd=directory) as recorded:
        pass
    ours, shares = Counter(), Counter()
    for (thread, stack), weight in recorded.profile.stacks.items():
        if thread.tid != thread.pid:
            continue
        frames = [f for f in stack.frames if f.module.name == "[jit]" or f.function == COLLECTOR]
        named = [frame for frame in frames if frame.named]
        ours[(named[-1].function, named[-1].start_line) if named else NO_FUNCTION] += weight.samples
        shares["whole stacks"] += weight.samples * (not stack.cut)
        shares["stacks with all JavaScript named"] += weight.samples * (named == frames)
    for name, samples in shares.items():
        print(f"{samples / ours.total():.1%} {name}, of {ours.total()}")
    theirs = own_profile(Path(directory, "own.json"))
    our_top, their_top = ({key for key, _ in counts.most_common(10)} for counts in (ours, theirs))
    print("tidprof --cpu-prof")
    for key in sorted(our_top | their_top, key=lambda key: -ours[key]):
        print(f"{ours[key] / ours.total():7.1%} {theirs[key] / theirs.total():10.1%} ", *key)
    return len(our_top & their_top) >= 6


def main(job="cost", node="node-22"):
    with tempfile.TemporaryDirectory() as directory:
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", directory]
        subprocess.run([*install, *PACKAGES], check=True)
        return 0 if {"cost": cost, "compare": compare}[job](tool(node, "node"), directory) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
