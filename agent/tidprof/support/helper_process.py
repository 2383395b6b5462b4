"""Runs a native library on untrusted input, in a process that can be lost."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tidprof.support.helper_loop import MAX_PACKET_BYTES

_START = "import sys; sys.path.append(sys.argv[1]); from {} import main; main(*sys.argv[2:])"
_PACKAGE_PARENT = Path(__file__).absolute().parents[2]
# One that reads from a hung mount may not die at all.
_EXIT_SECONDS = 5.0


class HelperProcess:
    """`module` has a `main` that takes `arguments` and ends in `helper_loop.serve`."""

    def __init__(
        self,
        module: str,
        arguments: Sequence[str],
        reply_seconds: float,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(reply_seconds)
        # -I -S: it imports from the standard library and the directories it is given, no others.
        python = [sys.executable, "-I", "-S", "-c", _START.format(module)]
        with theirs:
            self._process = subprocess.Popen(
                [*python, _PACKAGE_PARENT, *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                cwd="/",
                start_new_session=True,
            )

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
