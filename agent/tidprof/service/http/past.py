"""The route that gives a profile of the past, or a comparison of two periods."""

import json
import pickle
import sys
import threading
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple

from tidprof.service.config.moments import moment_text, period_text
from tidprof.service.config.quantities import SECOND
from tidprof.service.heartbeat import Heartbeat
from tidprof.service.history.recorder import Recorder
from tidprof.service.http import render_child
from tidprof.service.http.chunk_sum import Reading, Stretch
from tidprof.service.http.exchange import (
    HTML_TYPE,
    PPROF_HEADERS,
    PPROF_TYPE,
    Refusal,
    Request,
    Response,
)
from tidprof.service.http.pages.navigation import Navigation
from tidprof.service.http.query import CONTAINER_PARAMETERS, FRAME_PARAMETERS, Query
from tidprof.service.http.scope import Scope, empty_profile, read_scope
from tidprof.service.metrics.totals import Totals
from tidprof.service.names import ThreadFilter
from tidprof.service.target_slots import Group
from tidprof.support.helper_process import Helper

Period = tuple[int, int]


class Format(NamedTuple):
    """A value of `format=`: its file ending and its content type."""

    ending: str
    content_type: str


FORMATS = {
    "html": Format(".html", HTML_TYPE),
    "folded": Format(".folded", "text/plain; charset=utf-8"),
    "pprof": Format(".pb.gz", PPROF_TYPE),
}
PARAMETERS = (
    *("last", "from", "to", "before_from", "before_to"),
    *("format", "mode", "target", "thread", "stride", *CONTAINER_PARAMETERS, *FRAME_PARAMETERS),
)
# With two, one long query does not hold up all others.
_MAX_CHILDREN = 2
_MAX_RENDER_SECONDS = 600
_SMALLEST_PAGE_FRAMES = 10_000
_ASK_FOR_LESS = "Ask for a shorter time, narrow it with target= or thread=, or add stride=10."


class Past:
    """Answers the requests for the history."""

    def __init__(self, recorder: Recorder, totals: Totals, heartbeat: Heartbeat) -> None:
        self._recorder, self._totals, self._heartbeat = recorder, totals, heartbeat
        self._children = threading.Semaphore(_MAX_CHILDREN)

    def answer(self, request: Request) -> Response:
        query = Query(request.query, PARAMETERS)
        scope, name = read_scope(query, self._totals), query.format(FORMATS, "html")
        frames, is_page = query.frames(), name == "html"
        periods = [*filter(None, [query.earlier_period()]), query.period()]
        if len(periods) > 1 and not is_page:
            why = "A comparison is a page. For files, fetch each period and use 'tidprof diff'."
            raise Refusal(HTTPStatus.BAD_REQUEST, why)
        # Only the flame graph is sure to tell its reader that it was thinned.
        stride = query.stride() or (None if is_page else 1)
        if is_page:
            periods = list(map(self._settled, periods))
        navigation = Navigation(query, scope, self._totals)
        readings = [self._reading(period, scope, query, navigation) for period in periods]
        held = [(each.stretches[0].start, each.stretches[-1].end) for each in readings]
        max_size = render_child.COMFORTABLE_FRAMES // len(held) if is_page and stride != 1 else 0
        job = render_child.Job(readings, FORMATS[name].ending, stride, max_size, frames)
        if is_page:
            job = job._replace(served=navigation.served(held))
        with self._children:
            body = self._render(job, request, navigation, held)
        headers = {
            "X-Tidprof-From": f"{held[-1][0] / SECOND:.3f}",
            "X-Tidprof-To": f"{held[-1][1] / SECOND:.3f}",
            **(PPROF_HEADERS if name == "pprof" else {}),
        }
        return Response(body, FORMATS[name].content_type, headers=headers)

    def _settled(self, period: Period) -> Period:
        """A page's link must show the same tomorrow, so it holds no chunk that is still growing."""
        start, end = period
        settled_until = self._recorder.end_chunk_before(end, self._heartbeat.wake)
        return start, settled_until if start < settled_until < end else end

    def _reading(
        self, period: Period, scope: Scope, query: Query, navigation: Navigation
    ) -> Reading:
        asked_start, end = period
        gone_until = self._recorder.store.gone_until(scope.targets, scope.wants)
        start = max(asked_start, min(gone_until.values(), default=0))
        stretches = self._gather(start, end, scope) if start < end else []
        if not stretches:
            raise self._nothing_held(period, start, navigation)
        held = _joined((stretch.start, stretch.end) for stretch in stretches)
        profile = empty_profile(self._totals, held[0][0], self._recorder.period_ns, scope.mode)
        if len(held) > 1 or held[0][0] > asked_start + SECOND:
            profile.notes.append(f"Of the time asked for, the history holds {_listed(held)}.")
        profile.notes += [
            f"To make room, the history of '{target}' before {moment_text(until)} UTC was deleted."
            for target, until in sorted(gone_until.items())
            if until > start
        ]
        threads = ThreadFilter(query.threads(), self._totals.naming, query.containers())
        living = {
            each.thread for name in scope.targets for each in self._totals.threads.get(name, ())
        }
        is_narrowed = query.threads() or query.containers()
        return Reading(profile, stretches, threads, scope.targets, living if is_narrowed else set())

    def _gather(self, start: int, end: int, scope: Scope) -> list[Stretch]:
        self._heartbeat.freshen()
        store = self._recorder.store
        # In this order, a window that is saved meanwhile is seen twice rather than not at all.
        recent = self._recorder.recent()
        found = {
            each.start: Stretch(each.start, each.end, scope.pick(store.chunks_of(each)))
            for each in store.overlapping(start, end)
        }
        for window in recent:
            if window.start < end and window.end > start and window.start not in found:
                with self._recorder.computing:
                    parts = scope.pick(window.parts).items()
                    chunks: dict[Group, bytes | str] = {g: part.render() for g, part in parts}
                    found[window.start] = Stretch(window.start, window.end, chunks)
        return [found[start] for start in sorted(found)]

    def _nothing_held(self, period: Period, held_from: int, navigation: Navigation) -> Refusal:
        spans = [(each.start, each.end) for each in self._recorder.store.everything()]
        spans += [(each.start, each.end) for each in self._recorder.recent()]
        held = _joined(span for span in spans if held_from == period[0] or span[1] > held_from)
        is_to_come = period[0] > time.time_ns()
        asked = f"{moment_text(period[0])} UTC on" if is_to_come else period_text(*period)
        why = f"The history has nothing from {asked}. It holds {_listed(held)}."
        return Refusal(HTTPStatus.NOT_FOUND, why, links=navigation.nearest(period, held))

    def _render(
        self, job: render_child.Job, request: Request, navigation: Navigation, held: list[Period]
    ) -> bytes:
        deadline = time.monotonic() + _MAX_RENDER_SECONDS

        def check() -> None:
            request.check_wanted()
            if time.monotonic() > deadline:
                raise Refusal(HTTPStatus.BAD_REQUEST, f"This takes too long. {_ASK_FOR_LESS}")

        helper = Helper(render_child.__name__, has_agents_libraries=True)
        child = helper.run(pickle.dumps(job), check)
        sys.stderr.write(child.errors)
        if child.status == render_child.NOTHING_TO_SHOW_STATUS:
            why, names = json.loads(child.output)
            links = navigation.to_threads(names, held)
            raise Refusal(HTTPStatus.NOT_FOUND, why, links=links)
        if child.status == render_child.OUT_OF_MEMORY_STATUS:
            if job.max_size > _SMALLEST_PAGE_FRAMES:
                smaller = job._replace(max_size=job.max_size // 4)
                return self._render(smaller, request, navigation, held)
            raise Refusal(HTTPStatus.BAD_REQUEST, f"This takes too much memory. {_ASK_FOR_LESS}")
        if child.status:
            raise Refusal(
                HTTPStatus.INTERNAL_SERVER_ERROR,
                f"Rendering ended with status {child.status}. See tidprof's log. {_ASK_FOR_LESS}",
            )
        return child.output


def _joined(spans: Iterable[Period]) -> list[Period]:
    joined: list[Period] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _listed(spans: list[Period]) -> str:
    texts = [period_text(*span) for span in spans]
    if len(texts) > 5:
        texts[2:-2] = [f"{len(texts) - 4} more spans"]
    return ", ".join(texts) or "nothing"
