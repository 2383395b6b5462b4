"""The first lines of an HTTP request and of its response."""

import io
import socket
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from tidprof.service.http.exchange import Refusal, Response

# Several times a browser's head with all its cookies.
_MAX_HEAD_SIZE = 32 << 10
_READ_SECONDS = 10
_COMMON_HEADERS = {
    "Connection": "close",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class Head(BaseHTTPRequestHandler):
    """The standard library's parser, on bytes that have already arrived."""

    def __init__(self, data: bytes) -> None:
        self.command = ""
        self._data = data
        self.rfile = io.BytesIO(data)

    def checked_path(self) -> str:
        if len(self._data) > _MAX_HEAD_SIZE:
            raise Refusal(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "The request is too long.")
        self.raw_requestline = self.rfile.readline()
        if not self.parse_request():
            raise Refusal(HTTPStatus.BAD_REQUEST, "This is not an HTTP/1 request.")
        if self.command not in ("GET", "HEAD"):
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.", {"Allow": "GET, HEAD"})
        return self.path

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """`checked_path` answers instead."""


def read_head(connection: socket.socket) -> bytes:
    data, deadline = b"", time.monotonic() + _READ_SECONDS
    # A method starts with a letter. A TLS greeting does not, and would never end in a blank line.
    while b"\n\r\n" not in data and b"\n\n" not in data and len(data) <= _MAX_HEAD_SIZE:
        connection.settimeout(max(deadline - time.monotonic(), 1e-6))
        part = connection.recv(_MAX_HEAD_SIZE)
        if not part:
            raise ConnectionResetError
        data += part
        if not data[:1].isalpha():
            break
    return data


def encode_head(response: Response) -> bytes:
    headers = {"Content-Type": response.content_type, "Content-Length": len(response.body)}
    lines = [f"{k}: {v}\r\n" for k, v in {**headers, **_COMMON_HEADERS, **response.headers}.items()]
    status = response.status
    return f"HTTP/1.1 {status.value} {status.phrase}\r\n{''.join(lines)}\r\n".encode()
