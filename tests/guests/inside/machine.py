"""What the tests that change a whole guest have in common."""

import contextlib
import ctypes
import lzma
import os
import socket
import subprocess

from tests.guests.inside.layout import HOSTNAME, MODULES
from tests.guests.inside.programs import SHAPES
from tests.live.running import Running
from tests.live.workloads import build

assert socket.gethostname() == HOSTNAME, "'make test-guests' runs this in a guest"

RATE = 99
SAMPLES = "tidprof_samples_total"


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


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
