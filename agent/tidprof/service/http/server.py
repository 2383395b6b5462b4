"""HTTP on a bounded number of threads, none of which a slow client can keep."""

import contextlib
import errno
import os
import select
import socket
import stat
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import TYPE_CHECKING, Protocol

from tidprof.errors import TidprofError
from tidprof.service.config.address import Address, ip_address
from tidprof.service.http.exchange import Refusal, Request, Response
from tidprof.service.http.peers import peer_user

if TYPE_CHECKING:
    import ssl

# Well above the requests that may keep their place, and well below a limit of 256 files.
MAX_CONNECTIONS = 64
_WRITE_SECONDS = 60
# A client that has kept tidprof waiting for longer may be closed to make room.
_GRACE_SECONDS = 1


class Site(Protocol):
    @property
    def tls(self) -> "ssl.SSLContext | None": ...

    def answer(self, request: Request) -> AbstractContextManager[Response]:
        """The context lasts until the response is sent. Raises `Refusal`."""


class Server:
    """Binds at once, and answers from `start` on."""

    def __init__(self, address: Address, log: Callable[[str], None]) -> None:
        self._log = log
        self._listener = _listen(address)
        if not address.path:
            address = Address(*self._listener.getsockname()[:2])
        self.address = address
        self._lock = threading.Lock()
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        # The connections that wait for their client, oldest first: since when, and for what event.
        self._waiting: dict[socket.socket, tuple[float, int]] = {}
        self._is_closed = False

    @property
    def is_loopback(self) -> bool:
        address = ip_address(self.address.host)
        return address is not None and address.is_loopback

    def start(self, site: Site) -> None:
        threading.Thread(target=self._accept, args=(site,), name="accept", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        if self.address.path:
            with contextlib.suppress(OSError):
                os.unlink(self.address.path)

    def await_answers(self, seconds: float) -> None:
        """Give those being sent a moment before the process ends."""
        deadline = time.monotonic() + seconds
        for _ in range(MAX_CONNECTIONS):
            self._room.acquire(timeout=max(deadline - time.monotonic(), 0))

    def _accept(self, site: Site) -> None:
        while not self._is_closed:
            try:
                connection, _ = self._listener.accept()
                if tls := site.tls:
                    connection = tls.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS):
                    self._close_oldest()
                    time.sleep(0.05)
                continue
            has_room = self._room.acquire(blocking=False)
            while not has_room:
                self._close_oldest()
                has_room = self._room.acquire(timeout=0.05)
            try:
                threading.Thread(target=self._serve, args=(connection, site), daemon=True).start()
            except RuntimeError:  # the unit's limit on tasks
                self._release(connection)

    def _close_oldest(self) -> None:
        """Only a client that is slow loses its place. Others wait in the listener's queue."""
        with self._lock, contextlib.suppress(OSError):
            for connection, (since, event) in self._waiting.items():
                if time.monotonic() - since < _GRACE_SECONDS:
                    return
                if not _is_ready(connection, event):
                    del self._waiting[connection]
                    # Not a TLS socket's own method, which drops the encryption under its thread.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
                    return

    @contextlib.contextmanager
    def _awaiting_client(self, connection: socket.socket, event: int) -> Iterator[None]:
        with self._lock:
            self._waiting[connection] = time.monotonic(), event
        try:
            yield
        finally:
            with self._lock:
                self._waiting.pop(connection, None)

    def _release(self, connection: socket.socket) -> None:
        connection.close()
        self._room.release()

    def _serve(self, connection: socket.socket, site: Site) -> None:
        try:
            with contextlib.suppress(OSError):  # the client has gone, or is too slow
                self._exchange(connection, site)
        finally:
            self._release(connection)

    def _exchange(self, connection: socket.socket, site: Site) -> None:
        # The standard library's parser brings in email and ssl, which would delay the first sample.
        from tidprof.service.http.http_head import Head, encode_head, read_head

        with self._awaiting_client(connection, select.POLLIN):
            data = read_head(connection)
        head = Head(data)
        connection.settimeout(_WRITE_SECONDS)
        with contextlib.ExitStack() as stack:
            try:
                path, _, query = head.checked_path().partition("?")
                request = Request(
                    *(path, query, head.headers),
                    find_user=lambda: peer_user(connection),
                    is_abandoned=lambda: _is_ready(connection, select.POLLRDHUP),
                )
                response = stack.enter_context(site.answer(request))
            except Refusal as refusal:
                response = refusal.response
            except Exception:
                self._log(f"error: a request failed:\n{traceback.format_exc()}")
                why = "tidprof failed. Its log has the details; please report them."
                response = Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, why).response
            if not response.keeps_place:
                stack.enter_context(self._awaiting_client(connection, select.POLLOUT))
            connection.sendall(encode_head(response))
            if head.command != "HEAD":
                connection.sendall(response.body)


def _is_ready(connection: socket.socket, event: int) -> bool:
    poll = select.poll()
    poll.register(connection, event)
    return bool(poll.poll(0))


def _listen(address: Address) -> socket.socket:
    try:
        if address.path:
            return _listen_on_path(address.path)
        family, *_, place = socket.getaddrinfo(address.host, address.port, 0, socket.SOCK_STREAM)[0]
        return socket.create_server(
            place, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=address.host == "::"
        )
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else str(error)
        raise TidprofError(
            f"cannot listen on {address}: {cause}. "
            f"{'Stop what listens there, or choose' if number == errno.EADDRINUSE else 'Choose'} "
            "another address with --listen or the config's 'listen'."
        ) from None


def _listen_on_path(path: str) -> socket.socket:
    # An agent that was killed has left its socket behind.
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o117)  # for the owner and the group
    try:
        listener.bind(path)
    except OSError:
        listener.close()
        raise
    finally:
        os.umask(mask)
    listener.listen(socket.SOMAXCONN)
    return listener
