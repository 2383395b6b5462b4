"""One target's part of the status page."""

import dataclasses
from collections import defaultdict
from html import escape

from tidprof.profile import quality
from tidprof.profile.model import Profile
from tidprof.profile.text import printable
from tidprof.service.config.settings import TargetSettings
from tidprof.service.history.merging import merge
from tidprof.service.history.recorder import Recent
from tidprof.service.http.pages.links import WITHOUT_IDLE, link, profile_address
from tidprof.service.metrics.totals import Totals
from tidprof.service.target_slots import WAITS

_MAX_ROWS = 30
_SPANS = ("1m", "5m", "15m", "1h", "24h")

_Rows = dict[tuple[str, str], list[quality.Quality]]


def target_section(name: str, totals: Totals, period_ns: int, recent: list[Recent]) -> str:
    """Its figures are of the time on a CPU, in the windows that are still in memory."""
    profile = Profile(0, period_ns, sum(window.end - window.start for window in recent))
    for window in recent:
        for group, part in window.parts.items():
            if (name in group or not group) and WAITS not in group:
                merge(profile, part.unpacked())
    settings, threads = totals.targets.get(name), totals.threads.get(name, [])
    if settings is None:  # a reload has just removed it
        return f"<div id=chart-{name} hidden></div>"
    processes = len({identity.process.pid for identity in threads})
    census = f"{processes:,} process{'' if processes == 1 else 'es'}, "
    census += quality.plural(len(threads), "thread")
    parts = [
        f"<section id=target-{name}><h2>{name}</h2><p>{_selectors(settings)} ",
        census if threads else "<strong>Nothing matches at the moment.</strong>",
        f'</p><div id=chart-{name} class="chart timeline"></div>{_recent_links(name, settings)}',
    ]
    by_thread = quality.quality_by_thread(profile)
    if threads or by_thread:
        verdicts = quality.quality_line(profile, quality.combine(by_thread.values()))
        chips = (f"<li{' class=poor' * poor}>{escape(text)}" for text, poor in verdicts)
        rows: _Rows = defaultdict(list)
        naming = totals.naming
        for thread in {*by_thread, *(identity.thread for identity in threads)}:
            key = naming.process_label(thread.process), naming.thread_label(thread)
            rows[key].append(by_thread.get(thread) or quality.Quality())
        parts += [
            f"<p class=faint>In the last {profile.duration_ns / 1e9:.0f} s:</p>",
            f"<ul class=chips>{''.join(chips)}</ul>",
            _table(name, settings.waits, rows, max(profile.duration_ns, 1)),
        ]
    return "".join(parts) + "</section>"


def _selectors(settings: TargetSettings) -> str:
    texts = [
        key if values is True else f"{key} = {', '.join(map(str, values))}"
        for key, values in dataclasses.asdict(settings.selectors).items()
        if values
    ]
    texts += [f'{key}="{value}"' for key, value in settings.labels.items()]
    return " ".join(f"<code>{escape(printable(text))}</code>" for text in texts)


def _recent_links(target: str, settings: TargetSettings) -> str:
    def spans(mode: str = "", view: str = "") -> str:
        addresses = (profile_address({"target": target, "mode": mode, "last": s}) for s in _SPANS)
        return " · ".join(map(link, _SPANS, (address + view for address in addresses)))

    files = [_link(kind, target=target, format=kind) for kind in ("pprof", "folded")]
    waits = f"<span>With waits: {spans('wall', WITHOUT_IDLE)}</span>" if settings.waits else ""
    return (
        f"<div class=choices><span>Flame graph of the last {spans()} "
        f"<span class=faint>(5m as {' or '.join(files)})</span></span>{waits}</div>"
    )


def _table(target: str, has_waits: bool, rows: _Rows, duration: int) -> str:
    totals = {key: quality.combine(threads) for key, threads in rows.items()}
    order = sorted(totals, key=lambda key: (-totals[key].accounted_ns, key))
    titles = ["Process", "Thread", *["Waits"] * has_waits, "Threads", "CPU", "Samples"]
    titles += "Whole stacks", "Named frames"
    lines = ["<div class=wide tabindex=0><table><tr>" + "".join(f"<th>{each}" for each in titles)]
    for process, thread in order[:_MAX_ROWS]:
        total = totals[process, thread]
        frames = total.named_frames + total.unnamed_frames
        cells = (
            escape(process),
            _link(thread, target=target, thread=thread),
            *[_link("waits", target=target, thread=thread, mode="off-cpu")] * has_waits,
            f"{len(rows[process, thread]):,}",
            f"{total.accounted_ns / duration:.1%}",
            f"{total.samples:,}",
            f"{total.whole_stacks / total.samples:.1%}" if total.samples else "",
            f"{total.named_frames / frames:.1%}" if frames else "",
        )
        lines.append("<tr>" + "".join(f"<td>{cell}" for cell in cells))
    lines.append("</table></div>")
    if len(order) > _MAX_ROWS:
        lines.append(f"<p class=faint>and {len(order) - _MAX_ROWS:,} less busy names</p>")
    return "\n".join(lines)


def _link(text: str, **parameters: str) -> str:
    return link(text, profile_address({**parameters, "last": "5m"}))
