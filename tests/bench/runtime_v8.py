"""How a profile of the TypeScript compiler compares with V8's own."""

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.bench import harness
from tests.bench.harness import at_least
from tests.live.recording import recording
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS

PACKAGES = ("typescript@5.9.3", "@types/node@20.19.43")
SCRIPT = WORKLOADS / "node/typescript.js"
COLLECTOR = "(garbage collector)"
NO_FUNCTION = "(program)", 0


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
    return [at_least("functions in both top tens", len(our_top & their_top), 6, "d")]


def install(directory):
    command = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", directory]
    subprocess.run([*command, *PACKAGES], check=True)


def benchmark(*, node="node-22"):
    with tempfile.TemporaryDirectory() as directory:
        install(directory)
        return compare(tool(node, "node"), directory)


if __name__ == "__main__":
    harness.main(benchmark)
