"""Which request gets which answer. Each route's modules are imported when it is first asked for."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl

from tidprof.kernel.footprint import Footprint
from tidprof.service.heartbeat import Heartbeat
from tidprof.service.history.recorder import Recorder
from tidprof.service.http.access import Access
from tidprof.service.http.exchange import Refusal, Request, Response
from tidprof.service.metrics.totals import Totals

if TYPE_CHECKING:
    import ssl

    from tidprof.service.http.past import Past
    from tidprof.service.metrics.exposition import Metrics

# Requests that may be under way at once. Together they leave threads free for scrapes.
MAX_CAPTURES = 32
MAX_QUERIES = 8
MAX_STATUS_PAGES = 4
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="tidprof: any user name, the token as password"'}


class _Route(NamedTuple):
    answer: Callable[[Request], Response]
    # None for a cheap route, which is never refused and shows no stacks.
    places: threading.Semaphore | None = None


class Routes:
    """Checks who may ask for what, and hands each request to its route."""

    def __init__(
        self,
        access: Access,
        is_loopback: bool,
        totals: Totals,
        recorder: Recorder,
        heartbeat: Heartbeat,
        footprint: Callable[[], Footprint],
    ) -> None:
        self.access = access
        self._is_loopback = is_loopback
        self._totals, self._recorder, self._heartbeat = totals, recorder, heartbeat
        self._footprint = footprint
        self._scraping = threading.Lock()
        self._routes = {
            "/": _Route(self._status, threading.Semaphore(MAX_STATUS_PAGES)),
            "/healthz": _Route(self._health),
            "/metrics": _Route(self._scrape),
            "/profile": _Route(
                lambda request: self._past.answer(request), threading.Semaphore(MAX_QUERIES)
            ),
            "/debug/pprof/profile": _Route(self._capture, threading.Semaphore(MAX_CAPTURES)),
        }

    @property
    def tls(self) -> "ssl.SSLContext | None":
        return self.access.tls

    @contextlib.contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        with contextlib.ExitStack() as held:
            is_admitted = False
            try:
                answer, places = self._admit(request)
                is_admitted = places is not None
                if places is not None:
                    _take_place(places)
                    held.callback(places.release)
                response = answer(request)
            except Refusal as refusal:
                if "text/html" not in request.headers.get("Accept", ""):
                    raise
                response = self._error_page(request, refusal, is_admitted)
            yield response

    def _error_page(self, request: Request, refusal: Refusal, may_see_targets: bool) -> Response:
        from tidprof.service.http.pages.document import error_page
        from tidprof.service.http.pages.links import form

        has_form = may_see_targets and request.path in ("/", "/profile")
        typed = dict(parse_qsl(request.query))
        return error_page(
            refusal, request.path, form(self._totals.targets, typed) if has_form else ""
        )

    def _admit(self, request: Request) -> _Route:
        access, route = self.access, self._routes.get(request.path)
        if not access.accepts_host(request.headers.get("Host", ""), self._is_loopback):
            why = "The Host header names another host. Add that name to allowed_hosts."
            raise Refusal(HTTPStatus.FORBIDDEN, why)
        if route is None:
            why = f"There is no such page. There are: {', '.join(self._routes)}"
            raise Refusal(HTTPStatus.NOT_FOUND, why)
        if route.places or (request.path == "/metrics" and access.protects_metrics):
            _require_permission(access, request)
        return route

    def _health(self, _request: Request) -> Response:
        self._heartbeat.require_health()
        return Response(b"ok\n")

    def _scrape(self, request: Request) -> Response:
        self._heartbeat.freshen()
        with self._scraping:
            return self._metrics.render(request)

    def _status(self, request: Request) -> Response:
        from tidprof.service.http.pages import status

        self._heartbeat.freshen()
        return status.render(request, self._totals, self._recorder, self._heartbeat.is_healthy)

    def _capture(self, request: Request) -> Response:
        from tidprof.service.http.captures import capture

        return capture(request, self._recorder, self._totals, self._heartbeat)

    @functools.cached_property
    def _metrics(self) -> "Metrics":
        from tidprof.service.metrics.exposition import Metrics

        return Metrics(self._totals, self._recorder.store, self._footprint)

    @functools.cached_property
    def _past(self) -> "Past":
        from tidprof.service.http.past import Past

        return Past(self._recorder, self._totals, self._heartbeat)


def _take_place(places: threading.Semaphore) -> None:
    if not places.acquire(blocking=False):
        why = "Too many requests like this one are under way. Try again when one has ended."
        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, why, {"Retry-After": "5"})


def _require_permission(access: Access, request: Request) -> None:
    if access.token:
        if not access.accepts_credentials(request.headers.get("Authorization", "")):
            why = (
                "This needs the token in the file that auth.token_file names: "
                "as a bearer token, or as the password of any user name."
            )
            raise Refusal(HTTPStatus.UNAUTHORIZED, why, _CHALLENGE)
    elif not access.is_public and request.find_user() not in access.trusted_users:
        why = (
            "Without a token, this is only for root, tidprof's user and whoever started it with "
            "sudo, on its own host. For others, set auth.token_file or auth.public in the config."
        )
        raise Refusal(HTTPStatus.FORBIDDEN, why)
