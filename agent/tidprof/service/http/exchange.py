"""A request and its answer, apart from how they travel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from email.message import Message


@dataclass(frozen=True, slots=True)
class Request:
    path: str
    query: str
    headers: "Message"
    # The id of the local user who asks, if that can be told.
    find_user: Callable[[], int | None]
    is_abandoned: Callable[[], bool]


@dataclass(frozen=True, slots=True)
class Response:
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: dict[str, str] = field(default_factory=dict)
    # A slow reader's connection is not closed to make room. The route must limit how many do so.
    keeps_place: bool = False


class Refusal(Exception):
    """Ends a request with a sentence that says why."""

    def __init__(self, status: HTTPStatus, why: str, headers: dict[str, str] | None = None) -> None:
        self.response = Response(f"{why}\n".encode(), status=status, headers=headers or {})
