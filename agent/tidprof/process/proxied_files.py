"""Reads a file that grows, such as a perf map, on a mount that may hang.

The agent holds only a path descriptor, which asks nothing of the mount. A child for each mount
makes the calls.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tidprof.process.abandonable import PATIENCE_SECONDS, abandon, start_child
from tidprof.process.files import OpenFile, Root, open_proc_link

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# By device.
_proxies: dict[int, tuple[int, "Connection"]] = {}


class ProxiedFile(OpenFile):
    """A file on a remote mount, which a helper process reads for the agent.

    While its mount hangs, it keeps its last status and reads as empty.
    """

    def __init__(self, device: int, root: Root, path: bytes, owners: frozenset[int]) -> None:
        """Raises OSError, as `Root.open_owned` does."""
        self._device = device
        status, descriptor = _ask(device, root.fd, _locate, path, owners)
        self._status: os.stat_result = status
        super().__init__(descriptor)

    def status(self) -> os.stat_result:
        with contextlib.suppress(OSError):
            self._status, _ = _ask(self._device, self.fd, _stat)
        return self._status

    def read(self, offset: int, size: int) -> bytes:
        try:
            return bytes(_ask(self._device, self.fd, _read, offset, size)[0])
        except OSError:
            return b""


# These run in the child. Each takes a descriptor, and returns a value and a descriptor or -1.


def _locate(root: int, path: bytes, owners: frozenset[int]) -> tuple[object, int]:
    file = Root(f"/proc/self/fd/{root}").open_owned(path, owners)
    return file.status(), os.open(f"/proc/self/fd/{file.fd}", os.O_PATH)


def _stat(descriptor: int) -> tuple[object, int]:
    return os.fstat(descriptor), -1


def _read(descriptor: int, offset: int, size: int) -> tuple[object, int]:
    return open_proc_link(f"/proc/self/fd/{descriptor}").read(offset, size), -1


def _ask(
    device: int, descriptor: int, function: Callable[..., tuple[object, int]], *arguments: object
) -> tuple[Any, int]:
    from multiprocessing import Pipe, reduction

    if device not in _proxies:
        ours, theirs = Pipe()
        with theirs:
            serve = functools.partial(_serve, theirs)
            _proxies[device] = start_child(device, serve, [theirs.fileno()]), ours
    child, connection = _proxies[device]
    answer: tuple[Any, int] | OSError | None = None
    with contextlib.suppress(OSError, EOFError):
        connection.send((function, arguments))
        reduction.send_handle(connection, descriptor, child)
        if connection.poll(PATIENCE_SECONDS):
            answer = connection.recv()
    if answer is None:
        del _proxies[device]
        raise abandon(device, child)
    if isinstance(answer, OSError):
        raise answer
    return answer[0], reduction.recv_handle(connection) if answer[1] >= 0 else -1


def _serve(connection: "Connection") -> int:
    """Until the agent closes its end, which raises."""
    from multiprocessing import reduction

    while True:
        function, arguments = connection.recv()
        given = reduction.recv_handle(connection)
        try:
            answer = function(given, *arguments)
        except OSError as error:
            connection.send(error)
        else:
            connection.send(answer)
            if answer[1] >= 0:
                reduction.send_handle(connection, answer[1], 0)
                os.close(answer[1])
        os.close(given)
