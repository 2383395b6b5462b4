"""Records a workload, and reads what tidprof wrote."""

import contextlib
import json
import signal
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.live import chance
from tests.live.running import TIDPROF, Running, let_run
from tidprof.formats.pprof import reader as pprof_reader


class Line(NamedTuple):
    """One line of a folded file."""

    process: str
    thread: str
    cut: str
    # From the root, with their suffixes.
    frames: tuple[str, ...]
    samples: int

    @property
    def user_frames(self):
        return tuple(frame for frame in self.frames if not frame.endswith("_[k]"))

    @property
    def user_leaf(self):
        """Empty for a thread that is exiting: it has given up its memory, and so its stack."""
        return self.user_frames[-1] if self.user_frames else ""

    def holds(self, *chain):
        """Whether these frames appear in this order, with or without others between them."""
        remaining = iter(self.frames)
        return all(frame in remaining for frame in chain)

    def holds_function(self, *chain):
        """Likewise for a runtime's functions, whatever their suffixes."""
        remaining = (frame.partition("_[")[0] for frame in self.frames)
        return all(function in remaining for function in chain)


def parse_folded(text):
    lines = []
    for line in text.splitlines():
        stack, _, weight = line.rpartition(" ")
        process, thread, *frames = stack.split(";")
        cut = frames.pop(0)[6:-1] if frames and frames[0].startswith("[cut: ") else ""
        lines.append(Line(process, thread, cut, tuple(frames), int(weight)))
    return lines


def count(lines, condition=lambda line: True):
    return sum(line.samples for line in lines if condition(line))


def assert_share(lines, condition, true_share, minimum_samples=200):
    """Fails if fewer samples meet the condition than chance allows, were this their true share.

    A share of 1 is exact. `lines` may be anything that has `samples`.
    """
    total, others = count(lines), [line for line in lines if not condition(line)]
    worst = sorted(others, key=lambda line: -line.samples)[:8]
    assert total >= minimum_samples, f"only {total} samples"
    misses, allowed = count(others), chance.most_hits(total, 1 - true_share)
    listed = "\n".join(map(str, worst))
    assert misses <= allowed, f"{misses} of {total} samples miss, and {allowed} may:\n{listed}"


def record_while_held_up(command, *options, pauses, running, stopped):
    """The agent is stopped again and again, so it reads code long after the samples were taken."""
    with Running(*command) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, *options, rate=1999) as recorded:
            workload.send()
            for _ in range(pauses):
                time.sleep(running)
                recorded.tidprof.process.send_signal(signal.SIGSTOP)
                time.sleep(stopped)
                recorded.tidprof.process.send_signal(signal.SIGCONT)
            workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded


class Recorded:
    """Filled in when the recording has ended."""

    tidprof: Running
    lines: list[Line]
    summary: dict
    rate: int

    def of_thread(self, name):
        return [line for line in self.lines if line.thread == name]

    def of_process(self, name):
        return [line for line in self.lines if line.process == name]

    def total(self, key, thread):
        return sum(entry[key] for entry in self.summary["threads"] if entry["thread"] == thread)


@contextlib.contextmanager
def recording(*arguments, rate=499, status=0, prefix=(), **options):
    """The block runs while tidprof samples. At its end, tidprof must be on its way out."""
    recorded = Recorded()
    with tempfile.TemporaryDirectory() as directory:
        folded, pprof, summary = (Path(directory, n) for n in ("a.folded", "a.pb.gz", "a.json"))
        outputs = ["-o", folded, "-o", pprof, "--summary", summary]
        command = [*prefix, *TIDPROF, "record", "-F", rate, *outputs, *arguments]
        with Running(*command, **options) as recorded.tidprof:
            recorded.tidprof.await_line("sampling at", stream="stderr")
            yield recorded
            assert recorded.tidprof.finish() == status, recorded.tidprof.stderr
        assert "Traceback" not in recorded.tidprof.stderr, recorded.tidprof.stderr
        recorded.lines = parse_folded(folded.read_text())
        recorded.summary = json.loads(summary.read_text())
        recorded.profile = pprof_reader.parse(pprof.read_bytes())
        recorded.rate = rate


def record_cpu_seconds(tid, seconds, *arguments, rate=499):
    """Records until the thread has run for that long, however busy the machine is."""
    with recording(*arguments, rate=rate) as recorded:
        let_run(tid, seconds)
        recorded.tidprof.process.send_signal(signal.SIGINT)
    return recorded


def record_workload(command, *arguments, rate=499, **options):
    """For a workload that prints "ready", works once it reads a line, prints JSON and exits."""
    with Running(*command, **options) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, *arguments, rate=rate) as recorded:
            workload.send()
            recorded.truth = workload.await_json()
            assert workload.finish() == 0, workload.stderr
    return recorded
