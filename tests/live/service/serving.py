"""Runs `tidprof serve` on a free loopback port, and asks it things."""

import contextlib
import http.client
import signal
import time
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from tests.live.recording import parse_folded
from tests.live.running import PATIENCE_SECONDS, TIDPROF, Running


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def by(self, label, name, **labels):
        """Like PromQL's `sum by (label)`."""
        values = {sample.labels[label] for sample in self.select(name, **labels)}
        return {value: self.total(name, **labels, **{label: value}) for value in values}


class Served:
    def __init__(self, tidprof):
        self.tidprof = tidprof
        self.pid = tidprof.pid
        # Like http://127.0.0.1:40123, and the same without its scheme.
        self.url = tidprof.await_line("listening on", stream="stderr").rpartition(" ")[2]
        self.address = self.url.rpartition("//")[2]

    def connect(self):
        return http.client.HTTPConnection(self.address, timeout=PATIENCE_SECONDS)

    def get(self, path, headers=None, connection=None):
        with contextlib.closing(connection or self.connect()) as connection:
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def scrape(self):
        answer = self.get("/metrics")
        assert answer.status == 200, answer
        return Scrape(answer.text)

    def scrape_until(self, condition):
        """The first scrape that meets the condition."""
        deadline = time.monotonic() + PATIENCE_SECONDS / 3
        while not condition(scrape := self.scrape()):
            assert time.monotonic() < deadline, scrape.text
            time.sleep(0.2)
        return scrape

    def folded(self, query):
        answer = self.get(f"/profile?format=folded&{query}")
        assert answer.status == 200, answer
        return parse_folded(answer.text)

    def reload(self):
        """Return the line that says how it went."""
        self.tidprof.process.send_signal(signal.SIGHUP)
        return self.tidprof.await_line("reload", stream="stderr")


@contextlib.contextmanager
def serving(*arguments, listen="127.0.0.1:0", prefix=(), status=0, **options):
    """The block runs while tidprof serves. After it, SIGTERM must end tidprof with `status`."""
    with Running(*prefix, *TIDPROF, "serve", "--listen", listen, *arguments, **options) as tidprof:
        yield Served(tidprof)
        tidprof.process.terminate()
        assert tidprof.finish() == status, tidprof.stderr
    assert "Traceback" not in tidprof.stderr, tidprof.stderr
