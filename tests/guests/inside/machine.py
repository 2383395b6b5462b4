"""What the tests that change a whole guest have in common."""

import contextlib
import ctypes
import lzma
import os
import socket
import subprocess
import time

from tests.guests.inside.layout import HOSTNAME, MODULES
from tests.guests.inside.programs import SHAPES
from tests.live.recording import assert_share, count, parse_folded
from tests.live.running import PATIENCE_SECONDS, Running
from tests.live.service.serving import Served
from tests.live.workloads import build

assert socket.gethostname() == HOSTNAME, "'make test-guests' runs this in a guest"

RATE = 99
SAMPLES = "tidprof_samples_total"


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


def output_of(*command, **options):
    """With what it wrote to stderr."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([str(word) for word in command], text=True, **pipes, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(2)
    return result


class Agent(Served):
    """One that something else has started."""

    def __init__(self, address, token):
        self.address, self._token = address, token.strip()

    def ask(self, path):
        answer = self.get(path, {"Authorization": f"Bearer {self._token}"})
        assert answer.status == 200, answer
        return answer.body

    def stacks(self, query):
        return parse_folded(self.ask(f"/profile?format=folded&{query}").decode())


def count_at_work(lines, function):
    """For busy_service.py. Under emulation, Python's start alone takes hundreds of samples."""
    return count(lines, lambda line: line.holds_function(function, "add_up"))


def assert_runs(lines, function):
    """For busy_service.py: once it is at work, its stacks are whole, and have its own frames."""
    working = [line for line in lines if line.holds_function("add_up")]
    chain = "main", function, "add_up"
    assert_share(working, lambda line: not line.cut and line.holds_function(*chain), 0.99, 100)


def load_modules():
    """A guest has no modprobe to load them on demand. What its kernel has built in has no file."""
    for module in sorted(MODULES.iterdir()):  # in which order inet_diag precedes tcp_diag
        image = module.read_bytes()
        image = lzma.decompress(image) if module.suffix == ".xz" else image
        failed = ctypes.CDLL(None, use_errno=True).init_module(image, len(image), b"")
        assert not failed, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def busy(*shape):
    name, *depth = shape or ["plain"]
    with Running(build(*SHAPES["x86_64"]), name, 3600, *depth) as workload:
        workload.await_line("ready")
        workload.send()
        yield workload


def assert_samples_go_on(served):
    before = served.scrape().total(SAMPLES)
    served.scrape_until(lambda scrape: scrape.total(SAMPLES) > before + RATE)
    assert served.get("/healthz").status == 200
