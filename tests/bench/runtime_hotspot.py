"""javac compiling its own source: what the agent costs, and how it compares with Flight Recorder.

Usage: python -m tests.bench.runtime_hotspot [21|25] [SECONDS] [JVM_FLAG...]
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from tests.bench.agent_cost import cpu_seconds, measure
from tests.live.recording import recording
from tests.live.running import Running
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS

MODULE = "jdk.compiler"
PERIOD = "+jdk.ExecutionSample#period=10ms"


def javac_arguments(java, directory):
    with zipfile.ZipFile(java.resolve().parents[1] / "lib/src.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith(f"{MODULE}/com/")]
        archive.extractall(directory, names)
    sources = [name for name in names if name.endswith(".java")]
    return ["-proc:none", "-d", "classes", "--patch-module", f"{MODULE}={MODULE}", *sources]


def tally(profile):
    """The main thread's samples: their quality, and the methods of those that are in Java code."""
    quality, innermost, framed = Counter(), Counter(), Counter()
    for (thread, stack), weight in profile.stacks.items():
        generated = [frame for frame in stack.frames if frame.module.name == "[jit]"]
        if thread.name != "java" or not generated:
            continue
        quality["samples"] += weight.samples
        quality[stack.cut or "whole"] += weight.samples
        quality["named"] += weight.samples * all(frame.named for frame in generated)
        if stack.frames[-1].tier:
            outer = next(frame for frame in reversed(generated) if not frame.inlined)
            innermost[generated[-1].function.partition("(")[0]] += weight.samples
            framed[outer.function.partition("(")[0]] += weight.samples
    return quality, innermost, framed


def print_top_ten(title, ours, theirs):
    print(f"\n{title}: tidprof ({ours.total()} samples), Flight Recorder ({theirs.total()})")
    shares = {
        name: (ours[name] / ours.total(), theirs[name] / theirs.total()) for name in ours | theirs
    }
    for name in sorted(shares, key=lambda name: -sum(shares[name]))[:10]:
        print(f"{shares[name][0]:6.1%} {shares[name][1]:6.1%}  {name}")


def compare(java, pid, directory, seconds):
    def jcmd(*words):
        subprocess.run([java.with_name("jcmd"), str(pid), *words], check=True, capture_output=True)

    flight = Path(directory, "flight.jfr")
    jcmd("JFR.start", "name=bench", "settings=none", "+jdk.ExecutionSample#enabled=true", PERIOD)
    with recording("-p", pid, "-d", seconds, rate=99) as recorded:
        pass
    jcmd("JFR.stop", "name=bench", f"filename={flight}")
    printed = subprocess.check_output([java, WORKLOADS / "java/Flight.java", flight], text=True)
    theirs = [Counter(column) for column in zip(*map(str.split, printed.splitlines()), strict=True)]
    quality, *ours = tally(recorded.profile)
    samples = quality.pop("samples")
    print(f"{samples} Java stacks:", *(f"{key} {n / samples:.1%}" for key, n in quality.items()))
    print_top_ten("Innermost method", ours[0], theirs[0])
    print_top_ten("Method with a frame", ours[1], theirs[1])


def measure_cost(pid, seconds):
    """On a shared machine the JVM gets less CPU, and the agent fewer samples: print both."""
    began, used = time.monotonic(), cpu_seconds(pid)
    cost = measure(pid, warm_up=seconds, seconds=seconds)
    cores = (cpu_seconds(pid) - used) / (time.monotonic() - began)
    print(f"{cost}\nThe JVM kept {cores:.2f} cores busy.", flush=True)
    return cost


def main(version="21", seconds="30", *flags):
    java, seconds = tool(f"jdk-{version}", "java"), int(seconds)
    with tempfile.TemporaryDirectory() as directory:
        command = [java, *flags, WORKLOADS / "java/Javac.java", *javac_arguments(java, directory)]
        with Running(*command, cwd=directory) as javac:
            cost = measure_cost(javac.pid, seconds)
            compare(java, javac.pid, directory, seconds)
            assert javac.await_line("status") == "status 0"
    results = {
        f"{cost.share_of_a_core:.2%} of a core (1%)": cost.share_of_a_core <= 0.01,
        f"{cost.resident_megabytes:.0f} MB resident (150 MB)": cost.resident_megabytes <= 150,
        f"{cost.share_of_walks_in_kernel:.1%} of walks finish in the kernel (most)": (
            cost.share_of_walks_in_kernel > 0.5
        ),
    }
    for text, is_met in results.items():
        print("ok  " if is_met else "MISS", text)
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
