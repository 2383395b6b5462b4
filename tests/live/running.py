"""Starts workloads and tidprof itself, as a user would."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

TIDPROF = [sys.executable, "-m", "tidprof"]
# Only a hang takes this long, even under emulation.
PATIENCE_SECONDS = int(os.environ.get("TIDPROF_TEST_PATIENCE", "180"))


class Running:
    """A child whose output can be awaited. Leaving the `with` block kills it, by its id."""

    def __init__(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([str(word) for word in command], **(pipes | options))
        self.pid = self.process.pid
        self._read = {"stdout": b"", "stderr": b""}
        self._consumed = {"stdout": 0, "stderr": 0}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            with contextlib.suppress(OSError, AttributeError):
                pipe.close()
        Path(f"/tmp/perf-{self.pid}.map").unlink(missing_ok=True)

    @property
    def stdout(self):
        return self._read["stdout"].decode(errors="replace")

    @property
    def stderr(self):
        return self._read["stderr"].decode(errors="replace")

    def send(self, line="go"):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def await_line(self, containing="", stream="stdout"):
        """The next line that has this text in it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            line, newline, _ = self._read[stream][self._consumed[stream] :].partition(b"\n")
            if not newline:
                assert self._pump(deadline), f"no {containing!r} in:\n{self.stdout}\n{self.stderr}"
                continue
            self._consumed[stream] += len(line) + 1
            if containing.encode() in line:
                return line.decode(errors="replace")

    def await_json(self):
        return json.loads(self.await_line("{"))

    def finish(self):
        """Wait for the end, and return the exit status."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._pump(deadline):
            pass
        return self.process.wait(PATIENCE_SECONDS)

    def _pump(self, deadline):
        pipes = {getattr(self.process, name): name for name in self._read}
        pipes = {pipe: name for pipe, name in pipes.items() if pipe and not pipe.closed}
        if not pipes:
            return False
        ready = select.select(list(pipes), [], [], max(deadline - time.monotonic(), 0))[0]
        assert ready, f"timed out:\n{self.stdout}\n{self.stderr}"
        for pipe in ready:
            data = os.read(pipe.fileno(), 1 << 16)
            self._read[pipes[pipe]] += data
            if not data:
                pipe.close()
        return True


def run_tidprof(*arguments, **options):
    """Run to the end. No run may ever show a traceback."""
    with Running(*TIDPROF, *arguments, **options) as tidprof:
        tidprof.status = tidprof.finish()
    assert "Traceback" not in tidprof.stderr, tidprof.stderr
    return tidprof


def cpu_seconds(tid):
    return int(Path(f"/proc/{tid}/schedstat").read_text().split()[0]) / 1e9


def let_run(tid, seconds):
    """Returns how much CPU time the thread really had."""
    start = cpu_seconds(tid)
    while cpu_seconds(tid) < start + seconds:
        time.sleep(0.02)
    return cpu_seconds(tid) - start
