"""Runs work in a process that the agent can limit, abandon and outlive.

A helper is a module with a `main`. It either answers one request after another, or runs once.
"""

import contextlib
import errno
import gc
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tidprof.support.descriptors import memory_file
from tidprof.support.helper_loop import MAX_PACKET_BYTES

_START = "import sys; sys.path += sys.argv[1].split(':'); from {} import main; main(*sys.argv[2:])"
_PACKAGE_PARENT = str(Path(__file__).absolute().parents[2])
# One that reads from a hung mount may not die at all.
_EXIT_SECONDS = 5.0
_CHECK_INTERVAL_SECONDS = 0.5


class Helper(NamedTuple):
    """What to run, and with which Python."""

    module: str
    arguments: Sequence[str] = ()
    descriptors: Sequence[int] = ()
    # Without this it imports only the standard library and tidprof, which is quick and small.
    has_agents_libraries: bool = False
    # Another Python, with its own libraries.
    interpreter: str = ""
    variables: Mapping[str, str] = {}

    def start(self, stdin: int, stdout: int, stderr: int | None) -> "subprocess.Popen[bytes]":
        python = [self.interpreter, "-I"] if self.interpreter else [sys.executable, "-I", "-S"]
        libraries = (
            map(os.path.abspath, filter(None, sys.path)) if self.has_agents_libraries else ()
        )
        path = ":".join([*libraries, _PACKAGE_PARENT])
        return subprocess.Popen(
            [*python, "-B", "-c", _START.format(self.module), path, *self.arguments],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=self.descriptors,
            env=os.environ | dict(self.variables),
            cwd="/",
            start_new_session=True,
        )

    def run(self, request: bytes, check: Callable[[], None] = lambda: None) -> "Finished":
        """Run it once, with `request` as its input. `check` may end it early by raising."""
        with open(memory_file("request"), "w+b") as file:
            file.write(request)
            file.seek(0)
            process = self.start(file.fileno(), subprocess.PIPE, subprocess.PIPE)
        with process:
            try:
                while True:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        output, errors = process.communicate(timeout=_CHECK_INTERVAL_SECONDS)
                        return Finished(process.returncode, output, errors.decode(errors="replace"))
                    check()
            finally:
                process.kill()


class Finished(NamedTuple):
    """How a helper that ran once has ended, and what it wrote."""

    status: int
    output: bytes
    errors: str


class HelperProcess:
    """A helper that stays to answer requests. Its `main` ends in `helper_loop.serve`."""

    def __init__(self, helper: Helper, reply_seconds: float) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(reply_seconds)
        with theirs:
            self._process = helper.start(theirs.fileno(), subprocess.DEVNULL, subprocess.DEVNULL)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def ask(self, request: bytes) -> bytes:
        """If the child is lost or stuck, the reply is empty or OSError is raised."""
        self._socket.send(request, socket.MSG_NOSIGNAL)
        return self._socket.recv(MAX_PACKET_BYTES)

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)


def fork_helper(work: Callable[[], int], descriptors: Collection[int | None]) -> int:
    """For work that needs the agent's capabilities, which an exec would drop. Returns the PID.

    `work` may use only these descriptors, and returns the exit status.
    """
    if child := os.fork():
        return child
    status = errno.EIO
    try:
        gc.disable()  # a finaliser would close a number that has since been used again
        signal.set_wakeup_fd(-1)
        # If it gets stuck, it must hold neither the agent's BPF programs nor its pipes and sockets.
        for number in set(map(int, os.listdir("/proc/self/fd"))) - set(descriptors):
            with contextlib.suppress(OSError):
                os.close(number)
        status = work()
    except OSError as error:
        status = error.errno or errno.ENOENT
    finally:
        os._exit(status)
