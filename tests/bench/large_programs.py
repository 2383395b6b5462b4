"""What `serve` costs on large programs, beside an earlier tidprof that watches the same process.

Both are measured in their second minute.
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tests.bench import baseline, harness, runtime_hotspot, runtime_v8, serve_cost
from tests.bench.harness import at_most, ratios, spread
from tests.live.running import Running
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS

MYPY_FOR_EVER = """
from mypy import api
while True:
    api.run(["--no-incremental", "--cache-dir=/dev/null", "mypy/main.py"])
"""


def typescript(directory):
    runtime_v8.install(directory)
    return [tool("node-22", "node"), runtime_v8.SCRIPT, 3600]


def javac(directory):
    java = tool("jdk-21", "java")
    return [java, WORKLOADS / "java/Javac.java", *runtime_hotspot.javac_arguments(java, directory)]


def mypy(directory):
    """As plain Python: its wheel has the source beside the modules that mypyc compiled."""
    installed = Path(find_spec("mypy").origin).parent
    shutil.copytree(installed, Path(directory, "mypy"), ignore=shutil.ignore_patterns("*.so"))
    return [sys.executable, "-c", MYPY_FOR_EVER]


def pylint(directory):
    """Checks a part of Python's own library."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", directory]
    subprocess.run([*install, "pylint==3.3.1"], check=True)
    return [sys.executable, WORKLOADS / "bench/lint.py"]


PROGRAMS = {each.__name__: each for each in (typescript, javac, mypy, pylint)}


def compare(name, rate, warm_up, seconds):
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        program = stack.enter_context(Running(*PROGRAMS[name](directory), cwd=directory))
        harness.progress(f"{name} at {rate} Hz")
        return serve_cost.measure(program.pid, rate, warm_up=warm_up, rounds=2, seconds=seconds / 2)


def benchmark(*, programs=tuple(PROGRAMS), rates=("99", "19"), warm_up=60.0, seconds=60.0):
    rows, verdicts = {}, []
    for rate in rates:
        for name in programs:
            now, before = compare(name, rate, warm_up, seconds)
            rows[f"{name}, {rate} Hz"] = now
            rows[f"{name}, {rate} Hz, {baseline.COMMIT}"] = before
            if rate == "19":
                cost = spread(now, "share_of_a_core")
                verdicts.append(at_most(f"{name} at 19 Hz", cost, 0.01, ".2%", " of a core"))
            else:
                ratio = ratios(now, before, "share_of_a_core")
                measure = f"{name} at {rate} Hz, against {baseline.COMMIT}"
                verdicts.append(at_most(measure, ratio, 1 / 3, ".2f", "x"))
    harness.print_spreads("program", rows, serve_cost.COLUMNS)
    return verdicts


if __name__ == "__main__":
    harness.main(benchmark)
