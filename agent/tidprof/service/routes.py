"""Which request gets which answer."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING

from tidprof.service.access import Access
from tidprof.service.exchange import Refusal, Request, Response
from tidprof.service.ledger import Ledger
from tidprof.service.pulse import Pulse

if TYPE_CHECKING:
    import ssl


class Routes:
    def __init__(self, access: Access, is_loopback: bool, ledger: Ledger, pulse: Pulse) -> None:
        self.access = access
        self._is_loopback = is_loopback
        self._ledger, self._pulse = ledger, pulse

    @property
    def tls(self) -> "ssl.SSLContext | None":
        return self.access.tls

    @contextlib.contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        if request.path == "/healthz":
            if not self._pulse.is_healthy:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "Sampling has stopped.")
            yield Response(b"ok\n")
        elif request.path == "/metrics":
            from tidprof.service.metrics import Metrics

            self._pulse.freshen()
            yield Metrics(self._ledger, dict).render(request)
        else:
            raise Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
