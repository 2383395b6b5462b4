"""How a profile of javac, on its own source, compares with Flight Recorder's."""

import subprocess
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from tests.bench import harness
from tests.bench.harness import at_least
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


def count_methods(profile):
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
    quality, *ours = count_methods(recorded.profile)
    samples = quality.pop("samples")
    print(f"{samples} Java stacks:", *(f"{key} {n / samples:.1%}" for key, n in quality.items()))
    print_top_ten("Innermost method", ours[0], theirs[0])
    print_top_ten("Method with a frame", ours[1], theirs[1])
    return [at_least("whole Java stacks", quality["whole"] / samples, 0.99, ".1%")]


def benchmark(*, version=21, warm_up=40.0, seconds=20.0, jvm_flags=""):
    java = tool(f"jdk-{version}", "java")
    with tempfile.TemporaryDirectory() as directory:
        arguments = [WORKLOADS / "java/Javac.java", *javac_arguments(java, directory)]
        with Running(java, *jvm_flags.split(), *arguments, cwd=directory) as javac:
            time.sleep(warm_up)
            verdicts = compare(java, javac.pid, directory, seconds)
            assert javac.await_line("status") == "status 0"
    return verdicts


if __name__ == "__main__":
    harness.main(benchmark)
