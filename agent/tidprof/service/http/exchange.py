"""A request and its answer, apart from how they travel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

HTML_TYPE, PPROF_TYPE = "text/html; charset=utf-8", "application/octet-stream"
PPROF_HEADERS = {"Content-Disposition": 'attachment; filename="tidprof.pb.gz"'}


@dataclass(frozen=True, slots=True)
class Request:
    """What a client has asked for, and who it is."""

    path: str
    query: str
    # Its keys are found whatever their case.
    headers: Mapping[str, str]
    # The id of the local user who asks, if that can be told.
    find_user: Callable[[], int | None]
    is_abandoned: Callable[[], bool]

    def check_wanted(self) -> None:
        if self.is_abandoned():
            raise Refusal(HTTPStatus.BAD_REQUEST, "The connection was closed before the answer.")


@dataclass(frozen=True, slots=True)
class Response:
    """An answer, with its whole body."""

    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """Ends a request with a sentence that says why. A browser also gets `links`, by their text."""

    def __init__(
        self,
        status: HTTPStatus,
        why: str,
        headers: dict[str, str] | None = None,
        links: dict[str, str] | None = None,
    ) -> None:
        self.links = links or {}
        self.response = Response(f"{why}\n".encode(), status=status, headers=headers or {})
