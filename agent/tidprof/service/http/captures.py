"""The route that gives a profile of the next seconds."""

import time

from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.merging import note_rate
from tidprof.profile.suspended import notes_on_missing_waits
from tidprof.service.config.quantities import SECOND
from tidprof.service.heartbeat import Heartbeat
from tidprof.service.history.part import Part
from tidprof.service.history.recorder import Recorder
from tidprof.service.http.exchange import PPROF_HEADERS, PPROF_TYPE, Request, Response
from tidprof.service.http.query import CONTAINER_PARAMETERS, FRAME_PARAMETERS, Query
from tidprof.service.http.scope import empty_profile, read_scope
from tidprof.service.metrics.totals import Totals
from tidprof.service.names import ThreadFilter

_PARAMETERS = (
    "seconds",
    "mode",
    "target",
    "thread",
    "thin",
    *CONTAINER_PARAMETERS,
    *FRAME_PARAMETERS,
)
# Scrapers allow one second past the window, and encoding needs some of it.
_LATEST_END_NS = 3 * SECOND // 4
_CHECK_INTERVAL_SECONDS = 0.5
# By default Pyroscope refuses a profile with more distinct samples, or more bytes unpacked.
_PYROSCOPE_SAMPLES, _PYROSCOPE_BYTES = 16_000, 2_000_000


def capture(request: Request, recorder: Recorder, totals: Totals, heartbeat: Heartbeat) -> Response:
    query = Query(request.query, _PARAMETERS)
    may_thin, frames = query.flag("thin", default=True), query.frames()
    scope = read_scope(query, totals)
    threads = ThreadFilter(query.threads(), totals.naming, query.containers())
    with recorder.capturing(query.capture_ns()) as window:
        heartbeat.wake()
        while (left := window.span.stop + _LATEST_END_NS - time.monotonic_ns()) > 0:
            if window.finished.wait(min(left / SECOND, _CHECK_INTERVAL_SECONDS)):
                break
            request.check_wanted()
    heartbeat.require_health()
    profile = empty_profile(totals, window.wall_start, recorder.period_ns, scope.mode)
    profile.duration_ns = len(window.span)
    if not window.finished.is_set():
        profile.notes.append("The last samples are missing, since the agent was busy.")
    with recorder.computing:
        total, fits = Part(profile), _room_in_pyroscope if may_thin else lambda *_: 1
        for part in scope.pick(window.parts).values():
            total.add(part, threads.accepts)
        sampled = [group.thread for group in total.samples.groups()]
        profile.notes += threads.notes([*sampled, *(thread for thread, _ in profile.stacks)])
        profile.notes += notes_on_missing_waits(profile)
        note_rate(profile, total.samples.total())
        if frames != FrameOptions():
            total = Part(frames.for_files(total.unpacked()))
        body = total.render(fits)
    return Response(body, PPROF_TYPE, headers=PPROF_HEADERS)


def _room_in_pyroscope(stacks: int, data: bytes) -> float:
    unpacked_size = int.from_bytes(data[-4:], "little")  # gzip's last field
    return min(_PYROSCOPE_SAMPLES / (stacks or 1), _PYROSCOPE_BYTES / unpacked_size)
