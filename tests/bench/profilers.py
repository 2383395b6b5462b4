"""Runs a workload under tidprof or one of its rivals, and judges the stacks of all alike.

A profiler is a context manager. It samples while its block runs, in which the workload works and
ends. Then it fills in the Run.
"""

import contextlib
import os
import re
import signal
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench import usage
from tests.live.running import TIDPROF, Running
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.kernel import syscall
from tidprof.kernel.timers import Timers
from tidprof.profile.model import CodeKind

# r0 = 0; exit
_EMPTY_PROGRAM = struct.pack("B7xB7x", 0xB7, 0x95)
_KERNEL_ADDRESSES = 1 << 63
ACCURACY_COLUMNS = {
    "share_whole": ("whole stacks", ".1%"),
    "share_named": ("named frames", ".1%"),
    "time_error": ("error in CPU time", "+.1%"),
}


@dataclass
class Run:
    rate: int
    directory: Path
    # Whether a stack has all that the workload is known to have in each.
    is_whole: object
    pid: int = 0
    # What the workload printed, and its CPU time from the word to go.
    truth: dict = field(default_factory=dict)
    true_seconds: float = 0
    # Of the profiler's processes: all, and the part before sampling began.
    cpu_seconds: float = 0
    start_cpu_seconds: float = 0
    peak_megabytes: float = 0
    # Samples by their user frames' names, from the root. None stands for a frame with no name.
    stacks: Counter = field(default_factory=Counter)

    @property
    def share_whole(self):
        return self._per_sample(self.is_whole)

    @property
    def share_named(self):
        named = self._per_sample(lambda stack: len(stack) - stack.count(None))
        return named and named / self._per_sample(len)

    @property
    def time_error(self):
        return self.stacks.total() / self.rate / self.true_seconds - 1 if self.stacks else None

    def charge(self, tool, statuses=(0,)):
        spent = usage.await_end(tool, statuses)
        self.cpu_seconds += spent.cpu_seconds
        self.peak_megabytes = max(self.peak_megabytes, spent.peak_megabytes)

    def _per_sample(self, figure):
        total = sum(figure(stack) * samples for stack, samples in self.stacks.items())
        return total / self.stacks.total() if self.stacks else None


def profile(command, profiler, rate, is_whole=None, environment=None):
    """For a workload that prints "ready", works once it reads a line, prints JSON and exits."""
    with (
        tempfile.TemporaryDirectory() as directory,
        Running(*command, cwd=directory, env=os.environ | (environment or {})) as workload,
    ):
        workload.await_line("ready")
        run = Run(rate, Path(directory), is_whole, workload.pid)
        with profiler(run):
            before = usage.cpu_seconds(workload.pid)
            workload.send()
            run.truth = workload.await_json()
            run.true_seconds = usage.await_end(workload).cpu_seconds - before
    return run


@contextlib.contextmanager
def one_cpu_apart():
    """Yields the words that put a workload on a CPU that its profiler will not use."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus - {max(cpus)} or cpus)
    try:
        yield "taskset", "-c", max(cpus)
    finally:
        os.sched_setaffinity(0, cpus)


def nothing(_run):
    return contextlib.nullcontext()


@contextlib.contextmanager
def empty_program(run):
    """On tidprof's own timers."""
    with contextlib.ExitStack() as stack:
        kind = syscall.ProgramType.PERF_EVENT
        program = syscall.load_program("empty", kind, _EMPTY_PROGRAM, 0, 0)
        stack.callback(os.close, program)
        timers = stack.enter_context(contextlib.closing(Timers(10**9 // run.rate)))
        timers.attach(program)
        timers.switch(on=True)
        yield


@contextlib.contextmanager
def tidprof(run, flags=("--no-source",)):
    output = run.directory / "tidprof.pb.gz"
    command = [*TIDPROF, "record", "-F", run.rate, "-p", run.pid, "-o", output, *flags]
    with Running(*command, stdout=subprocess.DEVNULL) as tool:
        tool.await_line("sampling at", stream="stderr")
        run.start_cpu_seconds = usage.cpu_seconds(tool.pid)
        yield
        run.charge(tool)
    for (_, stack), weight in pprof_reader.parse(output.read_bytes()).stacks.items():
        frames = (frame for frame in stack.frames if frame.kind != CodeKind.KERNEL)
        run.stacks[tuple(f.function if f.named else None for f in frames)] += weight.samples


@contextlib.contextmanager
def perf_recording(pid, rate, output, *flags):
    """Yields once it samples. It skips all that it can: build ids, and the records of BPF."""
    command = ["perf", "record", "-e", "cpu-clock", "-F", rate, "-p", pid, "-o", output, *flags]
    lean = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
    with Running(*command, *lean, "--delay=-1", "--control=fd:0,1") as tool:
        tool.send("enable")
        tool.await_line("ack")
        yield tool


@contextlib.contextmanager
def perf(run, call_graph, flags=("--no-inline",)):
    data, text = run.directory / "perf.data", run.directory / "perf.txt"
    with perf_recording(run.pid, run.rate, data, "--call-graph", call_graph) as tool:
        yield
        os.kill(tool.pid, signal.SIGINT)
        run.charge(tool, (0, -signal.SIGINT))
    command = ["perf", "script", "-i", data, "-F", "tid,ip,sym", *flags]
    with text.open("w") as file, Running(*command, stdout=file, stderr=subprocess.DEVNULL) as tool:
        run.charge(tool)
    for sample in filter(str.strip, text.read_text().split("\n\n")):
        frames = re.findall(r"^\t *([0-9a-f]+) (.*)$", sample, re.MULTILINE)
        names = (name for address, name in frames if int(address, 16) < _KERNEL_ADDRESSES)
        run.stacks[tuple(None if name == "[unknown]" else name for name in names)[::-1]] += 1


@contextlib.contextmanager
def py_spy(run, flags):
    output = run.directory / "py-spy.folded"
    command = [Path(sys.executable).with_name("py-spy"), "record", "-r", run.rate, "-p", run.pid]
    with Running(*command, "-f", "raw", "-o", output, *flags) as tool:
        tool.await_line("Sampling process")
        yield
        run.charge(tool)
    for line in output.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        names = (frame.partition(" (")[0] for frame in stack.split(";") if frame)
        run.stacks[tuple(None if name[:2] == "0x" else name for name in names)] += int(samples)


def gperftools_environment(rate):
    """The wall-clock timer, since the CPU-time one fires only at the kernel's ticks."""
    return {
        "LD_PRELOAD": "libprofiler.so.0",
        "CPUPROFILE": "gperftools",
        "CPUPROFILESIGNAL": str(signal.SIGUSR2.value),
        "CPUPROFILE_FREQUENCY": str(rate),
        "CPUPROFILE_REALTIME": "1",
    }


@contextlib.contextmanager
def gperftools(run):
    """The workload needs `gperftools_environment`. Its own pprof script names the frames."""
    program = os.readlink(f"/proc/{run.pid}/exe")
    os.kill(run.pid, signal.SIGUSR2)
    yield
    (output,) = run.directory.glob("gperftools*")
    command = ["google-pprof", "--collapsed", program, output]
    for line in subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines():
        stack, _, samples = line.rpartition(" ")
        names = (frame.partition("<")[0] for frame in stack.split(";") if "[inline]" not in frame)
        run.stacks[tuple(None if name[:2] == "0x" else name for name in names)] += int(samples)
