"""Checks that the tests of Ruby and of PHP share."""

import re
import signal
from typing import NamedTuple

from tests.live.chains import UNNAMED, is_possible
from tests.live.recording import assert_share, recording
from tests.live.running import Running

GENERATION = re.compile(r"_(\d{4,})")


class Sampled(NamedTuple):
    """The samples of one stack."""

    thread: str
    is_main: bool
    # Those of the language, without their generation.
    names: tuple[str, ...]
    cut: str
    samples: int
    frames: tuple

    def __str__(self):
        shown = (frame.function for frame in self.frames if frame.is_of_language)
        return f"{self.samples} {self.cut} {'; '.join(shown)}"


def stacks_of(recorded):
    def names(stack):
        own = (frame for frame in stack.frames if frame.is_of_language)
        return tuple(GENERATION.sub("", f.function) if f.named else UNNAMED for f in own)

    return [
        Sampled(
            thread.name,
            thread.tid == thread.pid,
            names(stack),
            stack.cut,
            weight.samples,
            stack.frames,
        )
        for (thread, stack), weight in recorded.profile.stacks.items()
    ]


def record_until_done(command, *options, rate=999, **settings):
    """For a workload that prints "ready", works once it reads a line, prints JSON and stays."""
    with Running(*command, **settings) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, "--no-source", *options, rate=rate) as recorded:
            workload.send()
            workload.await_json()
            recorded.tidprof.process.send_signal(signal.SIGINT)
    assert "process_set_aside" not in recorded.summary["problems"], recorded.summary["notes"]
    return recorded


def assert_possible(stacks, chains):
    """Functions that are in no chain may come anywhere. No stack may mix two generations."""
    own = {UNNAMED, *(name for chain in chains for name in chain)}
    for stack in stacks:
        names = [name for name in stack.names if name in own]
        assert any(is_possible(names, chain, stack.cut) for chain in chains), str(stack)
        texts = " ".join(f"{f.function} {f.file}" for f in stack.frames if f.is_of_language)
        assert len(set(GENERATION.findall(texts))) <= 1, str(stack)


def assert_mostly(stacks, chain, share=0.97):
    """They are whole, and have exactly these frames, down to the last but one at least."""
    start = tuple(chain[:-1])
    assert_share(stacks, lambda x: not x.cut and x.names[: len(start)] == start, share)


def line_of(path, text):
    return 1 + [line.strip() for line in path.read_text().splitlines()].index(text)
