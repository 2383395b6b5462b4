"""One target's part of the status page."""

import dataclasses
from collections import defaultdict
from html import escape

from tidprof.profile import quality
from tidprof.profile.model import ContainerName, Profile
from tidprof.profile.text import printable
from tidprof.service.config.settings import TargetSettings
from tidprof.service.history.merging import merge
from tidprof.service.history.recorder import Recent
from tidprof.service.history.usage import Label
from tidprof.service.http.pages.links import (
    WITHOUT_IDLE,
    Parameters,
    link,
    profile_address,
    status_address,
)
from tidprof.service.metrics.totals import Totals
from tidprof.service.names import ThreadFilter
from tidprof.service.target_slots import WAITS
from tidprof.targets.container_choice import ContainerChoice

_MAX_ROWS = 30
_SPANS = ("1m", "5m", "15m", "1h", "24h")

_Rows = dict[Label, list[quality.Quality]]


def target_section(
    name: str, totals: Totals, period_ns: int, recent: list[Recent], containers: ContainerChoice
) -> str:
    """Its figures are of the time on a CPU, in the windows that are still in memory."""
    is_chosen = ThreadFilter((), totals.naming, containers).accepts
    profile = Profile(0, period_ns, sum(window.end - window.start for window in recent))
    for window in recent:
        for group, part in window.parts.items():
            if (name in group or not group) and WAITS not in group:
                merge(profile, part.unpacked(), is_chosen)
    settings = totals.targets.get(name)
    threads = [each for each in totals.threads.get(name, []) if is_chosen(each.thread)]
    if settings is None:  # a reload has just removed it
        return f"<div id=chart-{name} hidden></div>"
    scope: Parameters = {"target": name, **containers._asdict()}
    processes = len({identity.process.pid for identity in threads})
    census = f"{processes:,} process{'' if processes == 1 else 'es'}, "
    census += quality.plural(len(threads), "thread")
    parts = [
        f"<section id=target-{name}><h2>{name}</h2><p>{_selectors(settings)} ",
        census if threads else "<strong>Nothing matches at the moment.</strong>",
        f'</p><div id=chart-{name} class="chart timeline"></div>{_recent_links(scope, settings)}',
    ]
    by_thread = quality.quality_by_thread(profile)
    if threads or by_thread:
        verdicts = quality.quality_line(profile, quality.combine(by_thread.values()))
        chips = (f"<li{' class=poor' * poor}>{escape(text)}" for text, poor in verdicts)
        rows: _Rows = defaultdict(list)
        for thread in {*by_thread, *(identity.thread for identity in threads)}:
            labels = totals.naming.labels(thread)
            key = labels if settings.selectors.chooses_containers else labels[:2]
            rows[key].append(by_thread.get(thread) or quality.Quality())
        parts += [
            f"<p class=faint>In the last {profile.duration_ns / 1e9:.0f} s:</p>",
            f"<ul class=chips>{''.join(chips)}</ul>",
            _table(scope, settings.waits, rows, max(profile.duration_ns, 1)),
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


def _recent_links(scope: Parameters, settings: TargetSettings) -> str:
    def spans(mode: str = "", view: str = "") -> str:
        addresses = (profile_address({**scope, "mode": mode, "last": s}) for s in _SPANS)
        return " · ".join(map(link, _SPANS, (address + view for address in addresses)))

    files = [_link(kind, scope, format=kind) for kind in ("pprof", "folded")]
    waits = f"<span>With waits: {spans('wall', WITHOUT_IDLE)}</span>" if settings.waits else ""
    return (
        f"<div class=choices><span>Flame graph of the last {spans()} "
        f"<span class=faint>(5m as {' or '.join(files)})</span></span>{waits}</div>"
    )


def _table(scope: Parameters, has_waits: bool, rows: _Rows, duration: int) -> str:
    totals = {key: quality.combine(threads) for key, threads in rows.items()}
    order = sorted(totals, key=lambda key: (-totals[key].accounted_ns, key))
    has_containers = any(key[2:] for key in rows)
    titles = ["Process", "Thread", *["Container"] * has_containers]
    titles += [*["Waits"] * has_waits, "Threads", "CPU", "Samples"]
    titles += "Whole stacks", "Named frames"
    table = "<table class=with-containers>" if has_containers else "<table>"
    lines = [f"<div class=wide tabindex=0>{table}<tr>" + "".join(f"<th>{each}" for each in titles)]
    for key in order[:_MAX_ROWS]:
        process, thread, container, total = key[0], key[1], ContainerName(*key[2:]), totals[key]
        of_row = {**scope, **(container._asdict() if key[2:] else {})}
        frames = total.named_frames + total.unnamed_frames
        cells = (
            escape(process),
            _link(thread, of_row, thread=thread),
            *[_container_links(container)] * has_containers,
            *[_link("waits", of_row, thread=thread, mode="off-cpu")] * has_waits,
            f"{len(rows[key]):,}",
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


def _container_links(name: ContainerName) -> str:
    """Each part narrows this page to itself."""
    parts = [(label, text) for label, text in name._asdict().items() if text]
    addresses = (status_address(dict(parts[: at + 1])) for at in range(len(parts)))
    return "/".join(map(link, (text for _, text in parts), addresses))


def _link(text: str, scope: Parameters, **parameters: str) -> str:
    return link(text, profile_address({**scope, **parameters, "last": "5m"}))
