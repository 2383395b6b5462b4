"""Serves HTTP with Tornado, in a thread of its own. The answers are worked out in other threads."""

import asyncio
import contextlib
import logging
import resource
import socket
import ssl
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, Protocol

from tornado.http1connection import HTTP1Connection
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest, ResponseStartLine
from tornado.iostream import IOStream, SSLIOStream, StreamClosedError

from tidprof.service.http.exchange import Refusal, Request, Response
from tidprof.service.http.peers import peer_user

# Past this, or a quarter of the limit on open files, the oldest that has asked nothing is closed.
MAX_CONNECTIONS = 512
# Well above the slow requests that the routes allow at once, so that a scrape finds one free.
MAX_THREADS = 56
_READ_SECONDS, _WRITE_SECONDS = 10, 60
# Several times a browser's head with all its cookies. No route takes a body.
_MAX_HEAD_BYTES, _MAX_BODY_BYTES = 32 << 10, 64 << 10
_COMMON_HEADERS = {
    "Connection": "close",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
# The first byte of a TLS handshake, which would never end in the blank line that HTTP waits for.
_TLS_HANDSHAKE = b"\x16"
_NO_TLS = b"HTTP/1.1 400 Bad Request\r\n\r\nThis address has no TLS. Use http://.\n"


class Site(Protocol):
    """What the server serves."""

    @property
    def tls(self) -> ssl.SSLContext | None: ...

    def answer(self, request: Request) -> contextlib.AbstractContextManager[Response]:
        """The context lasts until the response is sent. Raises `Refusal`."""


class Server:
    """Answers the listener's clients from its creation on, each connection for one request."""

    def __init__(self, listener: socket.socket, site: Site, log: Callable[[str], None]) -> None:
        # A client's mistakes are answered, and are not for the service's log.
        logging.getLogger("tornado.general").disabled = True
        self._site, self._log = site, log
        self._threads = ThreadPoolExecutor(MAX_THREADS, "request")
        self._answers: set[asyncio.Task[None]] = set()
        self._is_stopping = False
        self._loop = asyncio.new_event_loop()
        self._loop.call_soon(self._accept_from, listener)
        threading.Thread(target=self._loop.run_forever, name="http", daemon=True).start()

    def stop(self, grace_seconds: float) -> None:
        """Give the answers that are under way a moment, and abandon the rest."""

        async def finish() -> None:
            self._http.stop()
            if self._answers:
                await asyncio.wait(self._answers, timeout=grace_seconds)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._is_stopping = True
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _accept_from(self, listener: socket.socket) -> None:
        self._http = _HttpServer(
            self._begin_answer,
            site=self._site,
            no_keep_alive=True,
            idle_connection_timeout=_READ_SECONDS,
            body_timeout=_READ_SECONDS,
            max_header_size=2 * _MAX_HEAD_BYTES,
            max_body_size=_MAX_BODY_BYTES,
        )
        self._http.add_sockets([listener])

    def _begin_answer(self, asked: HTTPServerRequest) -> None:
        task = self._loop.create_task(self._answer(asked))
        self._answers.add(task)
        task.add_done_callback(self._answers.discard)

    async def _answer(self, asked: HTTPServerRequest) -> None:
        connection = asked.connection
        assert isinstance(connection, HTTP1Connection)
        stream, peer = connection.stream, connection.stream.socket
        self._http.silent.pop(stream, None)
        # With a callback, Tornado watches for the client to leave while it waits for the answer.
        connection.set_close_callback(lambda: None)
        request = Request(
            asked.path,
            asked.query,
            asked.headers,
            find_user=lambda: None if peer is None else peer_user(peer),
            is_abandoned=lambda: self._is_stopping or stream.closed(),
        )
        with contextlib.ExitStack() as held, contextlib.suppress(StreamClosedError, TimeoutError):
            held.callback(stream.close)
            response = await self._loop.run_in_executor(
                self._threads, self._respond, asked, request, held
            )
            own = {"Content-Type": response.content_type, "Content-Length": str(len(response.body))}
            sent = connection.write_headers(
                ResponseStartLine("HTTP/1.1", response.status.value, response.status.phrase),
                HTTPHeaders(own | _COMMON_HEADERS | response.headers),
                None if asked.method == "HEAD" else response.body,
            )
            closed = self._loop.create_future()
            connection.set_close_callback(lambda: closed.set_result(None))
            if not stream.closed():
                await asyncio.wait(
                    [sent, closed], timeout=_WRITE_SECONDS, return_when="FIRST_COMPLETED"
                )

    def _respond(
        self, asked: HTTPServerRequest, request: Request, held: contextlib.ExitStack
    ) -> Response:
        try:
            if len(asked.uri or "") + len(str(asked.headers)) > _MAX_HEAD_BYTES:
                raise Refusal(
                    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "The request is too long."
                )
            if asked.method not in ("GET", "HEAD"):
                raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.", {"Allow": "GET, HEAD"})
            return held.enter_context(self._site.answer(request))
        except Refusal as refusal:
            return refusal.response
        except Exception:
            self._log(f"error: a request failed:\n{traceback.format_exc()}")
            why = "tidprof failed. Its log has the details; please report them."
            return Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, why).response


class _HttpServer(HTTPServer):
    """Takes the certificate that is in force for each connection, and limits how many there are."""

    def initialize(self, *arguments: Any, **options: Any) -> None:
        self.site: Site = options.pop("site")
        super().initialize(*arguments, **options)
        # The connections that have yet to send a whole request, oldest first.
        self.silent: dict[IOStream, None] = {}

    @property
    def ssl_options(self) -> ssl.SSLContext | None:
        return self.site.tls

    @ssl_options.setter
    def ssl_options(self, _options: object) -> None:
        """Tornado sets it as it starts, but a reload may bring another certificate."""

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        self.silent = {each: None for each in (*self.silent, stream) if not each.closed()}
        limit = min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        if len(self.silent) > limit:
            next(iter(self.silent)).close()
        if isinstance(stream, SSLIOStream) or not _begins_tls(stream.socket):
            super().handle_stream(stream, address)
        else:
            stream.write(_NO_TLS).add_done_callback(lambda _: stream.close())


def _begins_tls(connection: socket.socket) -> bool:
    with contextlib.suppress(OSError):
        return connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE and bool(
            connection.recv(65536)
        )
    return False
