"""The two routes that give profiles: of the next seconds, and of the past."""

import pickle
import sys
import threading
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple, TypeVar

from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.merging import note_rate
from tidprof.profile.model import Profile
from tidprof.service.config.quantities import SECOND, moment_text
from tidprof.service.heartbeat import Heartbeat
from tidprof.service.history.part import Part
from tidprof.service.history.recorder import Recorder
from tidprof.service.http import render_child
from tidprof.service.http.exchange import Refusal, Request, Response
from tidprof.service.http.query import FRAME_PARAMETERS, Query
from tidprof.service.http.render_child import Stretch
from tidprof.service.metrics.totals import Totals
from tidprof.service.names import ThreadFilter
from tidprof.service.target_slots import WAITS, Group
from tidprof.support.helper_process import Helper

Held = TypeVar("Held")


class Format(NamedTuple):
    """A value of `format=`: its file ending and its content type."""

    ending: str
    content_type: str


FORMATS = {
    "html": Format(".html", "text/html; charset=utf-8"),
    "folded": Format(".folded", "text/plain; charset=utf-8"),
    "pprof": Format(".pb.gz", "application/octet-stream"),
}
_NEXT_PARAMETERS = ("seconds", "mode", "target", "thread", "thin")
_PAST_PARAMETERS = ("last", "from", "to", "format", "mode", "target", "thread", "stride")
_PPROF_HEADERS = {"Content-Disposition": 'attachment; filename="tidprof.pb.gz"'}
# Scrapers allow one second past the window, and encoding needs some of it.
_LATEST_END_NS = 3 * SECOND // 4
_CHECK_INTERVAL_SECONDS = 0.5
# By default Pyroscope refuses a profile with more distinct samples, or more bytes unpacked.
_PYROSCOPE_SAMPLES, _PYROSCOPE_BYTES = 16_000, 2_000_000
# With two, one long query does not hold up all others.
_MAX_CHILDREN = 2
_MAX_RENDER_SECONDS = 600
_SMALLEST_PAGE_FRAMES = 10_000
_ASK_FOR_LESS = "Ask for a shorter time, narrow it with target= or thread=, or add stride=10."


class _Scope(NamedTuple):
    targets: frozenset[str]
    mode: str

    def pick(self, parts: dict[Group, Held]) -> list[Held]:
        return [part for group, part in parts.items() if not group or self.wants(group)]

    def wants(self, group: Group) -> bool:
        has_mode = self.mode in ("wall", "off-cpu" if WAITS in group else "cpu")
        return has_mode and not self.targets.isdisjoint(group)


class Profiles:
    """Answers the requests for profiles, from a capture or from the history."""

    def __init__(self, recorder: Recorder, totals: Totals, heartbeat: Heartbeat) -> None:
        self._recorder, self._totals, self._heartbeat = recorder, totals, heartbeat
        self._children = threading.Semaphore(_MAX_CHILDREN)

    def next_seconds(self, request: Request) -> Response:
        query = Query(request.query, (*_NEXT_PARAMETERS, *FRAME_PARAMETERS))
        may_thin, frames = query.flag("thin", default=True), query.frames()
        scope = self._scope(query)
        threads = ThreadFilter(query.threads(), self._totals.naming)
        with self._recorder.capturing(query.capture_ns()) as window:
            self._heartbeat.wake()
            while (left := window.span.stop + _LATEST_END_NS - time.monotonic_ns()) > 0:
                if window.finished.wait(min(left / SECOND, _CHECK_INTERVAL_SECONDS)):
                    break
                _check_wanted(request)
        self._heartbeat.require_health()
        profile = self._empty_profile(window.wall_start, len(window.span), scope.mode)
        if not window.finished.is_set():
            profile.notes.append("The last samples are missing, since the agent was busy.")
        with self._recorder.computing:
            total, fits = Part(profile), _room_in_pyroscope if may_thin else lambda *_: 1
            for part in scope.pick(window.parts):
                total.add(part, threads.accepts)
            sampled = [group.thread for group in total.samples.groups()]
            profile.notes += threads.notes([*sampled, *(thread for thread, _ in profile.stacks)])
            note_rate(profile, total.samples.total())
            if frames != FrameOptions():
                total = Part(frames.for_files(total.unpacked()))
            body = total.render(fits)
        return Response(body, FORMATS["pprof"].content_type, headers=_PPROF_HEADERS)

    def past(self, request: Request) -> Response:
        query = Query(request.query, (*_PAST_PARAMETERS, *FRAME_PARAMETERS))
        scope, name, frames = self._scope(query), query.format(FORMATS, "html"), query.frames()
        threads = ThreadFilter(query.threads(), self._totals.naming)
        asked_start, end = query.period()
        gone_until = self._recorder.store.gone_until(scope.targets, scope.wants)
        start = max(asked_start, min(gone_until.values(), default=0))
        # Only the flame graph is sure to tell its reader that it was thinned.
        stride = query.stride() or (None if name == "html" else 1)
        stretches = self._gather(start, end, scope) if start < end else []
        if not stretches:
            raise self._nothing_held(asked_start, end, start)
        held = _joined((stretch.start, stretch.end) for stretch in stretches)
        profile = self._empty_profile(held[0][0], 0, scope.mode)
        if len(held) > 1 or held[0][0] > asked_start + SECOND:
            profile.notes.append(f"Of the time asked for, the history holds {_listed(held)}.")
        profile.notes += [
            f"To make room, the history of '{target}' before {moment_text(until)} was deleted."
            for target, until in sorted(gone_until.items())
            if until > start
        ]
        max_size = render_child.COMFORTABLE_FRAMES if name == "html" and stride != 1 else 0
        job = render_child.Job(
            profile, stretches, threads, FORMATS[name].ending, stride, max_size, frames
        )
        with self._children:
            body = _render_in_child(job, request)
        headers = {
            "X-Tidprof-From": f"{held[0][0] / SECOND:.3f}",
            "X-Tidprof-To": f"{held[-1][1] / SECOND:.3f}",
            **(_PPROF_HEADERS if name == "pprof" else {}),
        }
        return Response(body, FORMATS[name].content_type, headers=headers)

    def _scope(self, query: Query) -> _Scope:
        mode, targets = query.mode(), query.targets(self._totals.by_target)
        if mode != "cpu":
            # In a wall profile, a target whose waits are not measured would look idle.
            targets &= {name for name, settings in self._totals.targets.items() if settings.waits}
            if not targets:
                why = f"mode={mode} needs a target with waits = true, or 'tidprof serve --waits'."
                raise Refusal(HTTPStatus.BAD_REQUEST, why)
        return _Scope(targets, mode)

    def _gather(self, start: int, end: int, scope: _Scope) -> list[Stretch]:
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
                    chunks = map(Part.render, scope.pick(window.parts))
                    found[window.start] = Stretch(window.start, window.end, [*chunks])
        return [found[start] for start in sorted(found)]

    def _nothing_held(self, start: int, end: int, held_from: int) -> Refusal:
        spans = [(each.start, each.end) for each in self._recorder.store.everything()]
        spans += [(each.start, each.end) for each in self._recorder.recent()]
        held = _joined(span for span in spans if held_from == start or span[1] > held_from)
        why = f"The history has nothing from {_listed([(start, end)])}. It holds {_listed(held)}."
        return Refusal(HTTPStatus.NOT_FOUND, why)

    def _empty_profile(self, start: int, duration: int, mode: str) -> Profile:
        with self._totals.lock:
            notes, sources = list(self._totals.notes), set(self._totals.sources)
        return Profile(
            start, self._recorder.period_ns, duration, mode, sources=sources, notes=notes
        )


def _room_in_pyroscope(stacks: int, data: bytes) -> float:
    unpacked_size = int.from_bytes(data[-4:], "little")  # gzip's last field
    return min(_PYROSCOPE_SAMPLES / (stacks or 1), _PYROSCOPE_BYTES / unpacked_size)


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _listed(spans: list[tuple[int, int]]) -> str:
    texts = [f"{moment_text(start)} to {moment_text(end)}" for start, end in spans]
    if len(texts) > 5:
        texts[2:-2] = [f"{len(texts) - 4} more spans"]
    return ", ".join(texts) or "nothing"


def _check_wanted(request: Request) -> None:
    if request.is_abandoned():
        raise Refusal(HTTPStatus.BAD_REQUEST, "The connection was closed before the answer.")


def _render_in_child(job: render_child.Job, request: Request) -> bytes:
    deadline = time.monotonic() + _MAX_RENDER_SECONDS

    def check() -> None:
        _check_wanted(request)
        if time.monotonic() > deadline:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"This takes too long. {_ASK_FOR_LESS}")

    child = Helper(render_child.__name__, has_agents_libraries=True).run(pickle.dumps(job), check)
    sys.stderr.write(child.errors)
    if child.status == render_child.OUT_OF_MEMORY_STATUS:
        if job.max_size > _SMALLEST_PAGE_FRAMES:
            return _render_in_child(job._replace(max_size=job.max_size // 4), request)
        raise Refusal(HTTPStatus.BAD_REQUEST, f"This takes too much memory. {_ASK_FOR_LESS}")
    if child.status:
        raise Refusal(
            HTTPStatus.INTERNAL_SERVER_ERROR,
            f"Rendering ended with status {child.status}. See tidprof's log. {_ASK_FOR_LESS}",
        )
    return child.output
