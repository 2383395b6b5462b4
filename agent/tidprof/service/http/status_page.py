"""The page at /: targets, their threads and quality, and links to flame graphs."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from html import escape
from urllib.parse import urlencode

from tidprof import __version__
from tidprof.profile import quality
from tidprof.profile.model import Profile
from tidprof.profile.text import printable
from tidprof.service.config.quantities import moment_text
from tidprof.service.config.settings import TargetSettings
from tidprof.service.history.merging import merge
from tidprof.service.history.recorder import Recent, Recorder
from tidprof.service.http.exchange import Response
from tidprof.service.metrics.totals import Totals

_MAX_ROWS = 30
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
_STYLE = """
body { max-width: 62em; margin: 1.5em auto; padding: 0 1em; color: #1c2330; background: #fff;
  font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 20px; margin: 0 } h2 { font-size: 17px; margin: 0 } p { margin: .4em 0 }
section { margin-top: 1.4em; padding-top: 1em; border-top: 1px solid #d9dde4; overflow-x: auto }
a { color: #1756b3 } .faint, th { color: #5d6778 } .poor { color: #a3190f; font-weight: 600 }
code, .chip { padding: 1px 7px; border-radius: 9px; background: #eef1f5; font-size: 12px }
.chip { white-space: nowrap }
table { width: 100%; margin-top: .5em; border-collapse: collapse; white-space: nowrap }
th, td { padding: 2px 8px; text-align: right; font-variant-numeric: tabular-nums }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
tr:nth-child(even) { background: #f6f7f9 }
"""


def render(totals: Totals, recorder: Recorder, is_healthy: bool) -> Response:
    recent = recorder.recent()
    with totals.lock:
        targets, notes = totals.targets, list(totals.notes)
        problems, lost = quality.counted(totals.problems), quality.counted(totals.lost)
    alarms = [
        "" if is_healthy else "Sampling has stopped.",
        totals.reload_error and f"The old config is still in force: {totals.reload_error}",
        lost and f"Samples lost since the start: {lost}.",
    ]
    store = recorder.store
    oldest = store.oldest() or min((window.start for window in recent), default=0)
    rate = quality.profile_rate(Profile(0, recorder.period_ns))
    parts = [
        f"<h1>tidprof <span class=faint>{__version__}</span></h1>",
        f"<p class=faint>Sampling at {rate:g} Hz. History since {moment_text(oldest)}, "
        f"{sum(store.sizes().values()) / 1e6:.1f} MB in "
        f"{escape(printable(store.settings.directory)) or 'memory'}. "
        '<a href="metrics">Metrics</a></p>',
        *(f"<p class=poor>{escape(alarm)}</p>" for alarm in alarms if alarm),
        _form(targets),
    ]
    with recorder.computing:
        parts += [_section(name, each, totals, recorder, recent) for name, each in targets.items()]
    if problems:
        notes.append(f"Problems since the start: {problems}.")
    if notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        parts.append(f"<section><h2>Notes</h2><ul>{items}</ul></section>")
    page = (
        "<!doctype html><html lang=en><meta charset=utf-8><title>tidprof</title>"
        '<meta name=viewport content="width=device-width"><link rel=icon href="data:,">'
        f"<style>{_STYLE}</style>\n" + "\n".join(parts)
    )
    headers = {"Content-Security-Policy": _POLICY}
    return Response(page.encode(errors="replace"), "text/html; charset=utf-8", headers=headers)


def _form(targets: Iterable[str]) -> str:
    options = "".join(f"<option>{name}</option>" for name in targets)
    return (
        '<form action="profile"><label>Target <select name=target><option value="">all</option>'
        f"{options}</select></label> <label>thread <input name=thread size=12 placeholder=*>"
        "</label> <label>last <input name=last size=4 value=5m></label> <label>up to "
        '<input name=to size=20 placeholder="now" title="RFC 3339 or Unix seconds"></label> '
        "<button>Flame graph</button></form>"
    )


def _section(
    name: str, settings: TargetSettings, totals: Totals, recorder: Recorder, recent: list[Recent]
) -> str:
    profile = Profile(0, recorder.period_ns, sum(window.end - window.start for window in recent))
    for window in recent:
        for group, part in window.parts.items():
            if name in group or not group:
                merge(profile, part.unpacked())
    threads = totals.threads.get(name, [])
    processes = len({identity.process.pid for identity in threads})
    census = f"{processes:,} process{'' if processes == 1 else 'es'}, "
    census += quality.plural(len(threads), "thread")
    links = [_link(text, target=name, last=text) for text in ("1m", "5m", "15m", "1h", "24h")]
    files = [_link(kind, target=name, last="5m", format=kind) for kind in ("pprof", "folded")]
    parts = [
        f"<section id={name}><h2>{name}</h2><p>{_selectors(settings)} ",
        census if threads else "<span class=poor>Nothing matches at the moment.</span>",
        f"</p><p>Flame graph of the last {' · '.join(links)} ",
        f"<span class=faint>(5m as {' or '.join(files)})</span></p>",
    ]
    by_thread = quality.quality_by_thread(profile)
    if threads or by_thread:
        verdicts = quality.quality_line(profile, quality.combine(by_thread.values()))
        parts.append(f"<p><span class=faint>In the last {profile.duration_ns / 1e9:.0f} s:</span>")
        parts += [
            f' <span class="chip{" poor" if poor else ""}">{escape(text)}</span>'
            for text, poor in verdicts
        ]
        rows: defaultdict[tuple[str, str], list[quality.Quality]] = defaultdict(list)
        naming = totals.naming
        for thread in {*by_thread, *(identity.thread for identity in threads)}:
            key = naming.process_label(thread.process), naming.thread_label(thread)
            rows[key].append(by_thread.get(thread) or quality.Quality())
        parts += ["</p>", _table(name, rows, max(profile.duration_ns, 1))]
    return "".join(parts) + "</section>"


def _selectors(settings: TargetSettings) -> str:
    texts = [
        key if values is True else f"{key} = {', '.join(map(str, values))}"
        for key, values in dataclasses.asdict(settings.selectors).items()
        if values
    ]
    texts += [f'{key}="{value}"' for key, value in settings.labels.items()]
    return " ".join(f"<code>{escape(printable(text))}</code>" for text in texts)


def _table(target: str, rows: dict[tuple[str, str], list[quality.Quality]], duration: int) -> str:
    totals = {key: quality.combine(threads) for key, threads in rows.items()}
    order = sorted(totals, key=lambda key: (-totals[key].accounted_ns, key))
    titles = ("Process", "Thread", "Threads", "CPU", "Samples", "Whole stacks", "Named frames")
    lines = ["<table><tr>" + "".join(f"<th>{title}" for title in titles)]
    for process, thread in order[:_MAX_ROWS]:
        total = totals[process, thread]
        frames = total.named_frames + total.unnamed_frames
        cells = (
            escape(process),
            _link(thread, target=target, thread=thread, last="5m"),
            f"{len(rows[process, thread]):,}",
            f"{total.accounted_ns / duration:.1%}",
            f"{total.samples:,}",
            f"{total.whole_stacks / total.samples:.1%}" if total.samples else "",
            f"{total.named_frames / frames:.1%}" if frames else "",
        )
        lines.append("<tr>" + "".join(f"<td>{cell}" for cell in cells))
    lines.append("</table>")
    if len(order) > _MAX_ROWS:
        lines.append(f"<p class=faint>and {len(order) - _MAX_ROWS:,} less busy names</p>")
    return "\n".join(lines)


def _link(text: str, **parameters: str) -> str:
    return f'<a href="profile?{escape(urlencode(parameters))}">{escape(text)}</a>'
