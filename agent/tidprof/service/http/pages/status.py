"""The page at /: each target's CPU over the whole history, and its threads and quality now."""

from html import escape

from tidprof import __version__
from tidprof.profile import quality
from tidprof.profile.model import Profile
from tidprof.profile.text import printable
from tidprof.service.config.moments import moment_text
from tidprof.service.history.recorder import Recent, Recorder
from tidprof.service.http.exchange import HTML_TYPE, Request, Response
from tidprof.service.http.pages.chart import Measured, chart_data
from tidprof.service.http.pages.document import document
from tidprof.service.http.pages.links import (
    containers_in_words,
    form,
    link,
    query_text,
    status_address,
)
from tidprof.service.http.pages.target_section import target_section
from tidprof.service.http.query import CONTAINER_PARAMETERS, Query
from tidprof.service.metrics.totals import Totals

_PERIOD = ("last", "from", "to")
_SCRIPTS = ("packed", "palette", "tooltip", "range_picker", "lane_style", "chart", "status")
_SPANS = ("15m", "1h", "6h")
_ACTIONS = {"open": "Flame graph", "compare": "Compare two", "zoom": "Zoom in"}
# Just after a start. That is enough for the cache of a day, or for a short history without one.
_INDEX_PATIENCE_SECONDS = 0.3


def render(request: Request, totals: Totals, recorder: Recorder, is_healthy: bool) -> Response:
    query = Query(request.query, (*_PERIOD, *CONTAINER_PARAMETERS))
    containers, narrowing = query.containers(), query.given(CONTAINER_PARAMETERS)
    start, end = query.period() if query.given(_PERIOD) else (0, 1 << 63)
    is_reading = not recorder.usage.is_complete.wait(_INDEX_PATIENCE_SECONDS)
    recent = recorder.recent()
    with totals.lock:
        targets, notes = totals.targets, list(totals.notes)
        problems, lost = quality.counted(totals.problems), quality.counted(totals.lost)
    shown = [
        n for n, each in targets.items() if each.selectors.chooses_containers or not containers
    ]
    with recorder.computing:
        intervals = _measured(recorder, recent, start, end)
        resolution_ns = recorder.store.settings.resolution_ns
        charts = (
            chart_data(intervals, shown, resolution_ns, containers)
            if intervals
            else {"targets": []}
        )
        sections = [
            target_section(name, totals, recorder.period_ns, recent, containers) for name in shown
        ]
    alarms = [
        "" if is_healthy else "Sampling has stopped.",
        totals.reload_error and f"The old config is still in force: {totals.reload_error}",
        lost and f"Samples lost since the start: {lost}.",
        "The older part of the history is still being read into the charts." if is_reading else "",
        "" if intervals else "The history has nothing to chart in this period.",
        "" if shown else "No target is chosen by container or pod, so none can be narrowed by one.",
    ]
    if problems:
        notes.append(f"Problems since the start: {problems}.")
    if notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        sections.append(f"<section><h2>Notes</h2><ul class=sentences>{items}</ul></section>")
    spans = [link(text, status_address({**narrowing, "last": text})) for text in _SPANS]
    whole = link("the whole history", status_address(narrowing))
    only = " · ".join([*containers_in_words(narrowing), link("show all", "./")])
    parts = [
        _controls(),
        "<main>",
        *(f"<p class=poor>{escape(alarm)}</p>" for alarm in alarms if alarm),
        form(targets, {"from": "now-5m"} | {name: globs[0] for name, globs in narrowing.items()}),
        f"<p id=narrowed>Only {only}</p>" if narrowing else "",
        f"<p>Chart the last {' · '.join(spans)} or {whole}</p>",
        *sections,
        "</main>",
    ]
    data = charts | {"isReading": is_reading, "narrowing": query_text(narrowing)}
    page = document(
        "tidprof", _headline(recorder, recent), "\n".join(parts), _SCRIPTS, ["activity"], data
    )
    return Response(page, HTML_TYPE)


def _measured(recorder: Recorder, recent: list[Recent], start: int, end: int) -> list[Measured]:
    found = {}
    for each in recorder.store.overlapping(start, end):
        held = {group: usage for group, usage in each.usage.items() if group in each.sizes}
        found[each.start] = Measured(each.start, each.end, held)
    for window in recent:
        if window.start < end and window.end > start and window.start not in found:
            found[window.start] = Measured(
                window.start, window.end, recorder.usage_in(window.parts)
            )
    return [found[key] for key in sorted(found)]


def _headline(recorder: Recorder, recent: list[Recent]) -> str:
    store = recorder.store
    oldest = store.oldest() or min((window.start for window in recent), default=0)
    rate = quality.profile_rate(Profile(0, recorder.period_ns))
    return (
        f"{__version__} · sampling at {rate:g} Hz · history since {moment_text(oldest)}, "
        f"{sum(store.sizes().values()) / 1e6:.1f} MB in "
        f"{escape(printable(store.settings.directory)) or 'memory'} · "
        f"<strong>all times are in UTC</strong> · {link('Metrics', 'metrics')}"
    )


def _controls() -> str:
    actions = "".join(
        f"<label><input type=radio name=action value={value}{' checked' * (value == 'open')}>"
        f"{text}</label>"
        for value, text in _ACTIONS.items()
    )
    return (
        '<nav id=chart-controls><fieldset aria-label="What choosing a period does">'
        f"{actions}</fieldset>"
        "<output id=instruction class=faint></output></nav>"
    )
