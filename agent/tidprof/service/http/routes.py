"""Which request gets which answer. Each route's modules are imported when it is first asked for."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from tidprof.kernel.footprint import Footprint
from tidprof.service.heartbeat import Heartbeat
from tidprof.service.history.recorder import Recorder
from tidprof.service.http.access import Access
from tidprof.service.http.exchange import Refusal, Request, Response
from tidprof.service.metrics.totals import Totals

if TYPE_CHECKING:
    import ssl

    from tidprof.service.http.profiles import Profiles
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
                lambda request: self._profiles.past(request), threading.Semaphore(MAX_QUERIES)
            ),
            "/debug/pprof/profile": _Route(
                lambda request: self._profiles.next_seconds(request),
                threading.Semaphore(MAX_CAPTURES),
            ),
        }

    @property
    def tls(self) -> "ssl.SSLContext | None":
        return self.access.tls

    @contextlib.contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        answer, places = self._admit(request)
        if places is None:
            yield answer(request)
            return
        if not places.acquire(blocking=False):
            why = "Too many requests like this one are under way. Try again when one has ended."
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, why, {"Retry-After": "5"})
        try:
            yield answer(request)
        finally:
            places.release()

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

    def _status(self, _request: Request) -> Response:
        from tidprof.service.http import status_page

        self._heartbeat.freshen()
        return status_page.render(self._totals, self._recorder, self._heartbeat.is_healthy)

    @functools.cached_property
    def _metrics(self) -> "Metrics":
        from tidprof.service.metrics.exposition import Metrics

        return Metrics(self._totals, self._recorder.store, self._footprint)

    @functools.cached_property
    def _profiles(self) -> "Profiles":
        from tidprof.service.http.profiles import Profiles

        return Profiles(self._recorder, self._totals, self._heartbeat)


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
