"""The commands that start one workload of long-named threads, in each runtime."""

import functools

from tests.live.test_cpython import python
from tests.live.test_hotspot import JAVA, compile_for_all, jdk_tool
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS, build_directory


@functools.cache
def _classes():
    sources = JAVA / "Named.java", JAVA / "Workload.java"
    compile_for_all(build_directory(), *sources)
    return build_directory()


def command(runtime, scenario, seconds):
    """`runtime` is such as "jdk-21 -XX:+UseZGC", "python-3.11" or "node-22"."""
    name, *flags = runtime.split()
    kind, _, version = name.rpartition("-")
    if kind == "jdk":
        # Without inlining, each sample is sure to show which method its thread runs.
        flags += "-Xmx64m", "-XX:-Inline"
        start = [jdk_tool(int(version), "java"), *flags, "-cp", _classes(), "Named"]
    elif kind == "python":
        start = [python(version), WORKLOADS / "python/named.py"]
    else:
        start = [tool(name, "node").resolve(), WORKLOADS / "node/named.js"]
    return [*start, scenario, seconds]
