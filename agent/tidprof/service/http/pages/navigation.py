"""What a page of the history says of itself, and where it leads."""

from html import escape

from tidprof.profile.quality import MODE_TITLES
from tidprof.service.config.moments import moment_text, period_text
from tidprof.service.config.quantities import SECOND
from tidprof.service.http.pages import links
from tidprof.service.http.pages.links import link, profile_address, times
from tidprof.service.http.query import CONTAINER_PARAMETERS, FRAME_PARAMETERS, Query
from tidprof.service.http.scope import Scope
from tidprof.service.metrics.totals import Totals
from tidprof.viewer.served import Served

Period = tuple[int, int]
_KEPT_IN_LINKS = ("target", "thread", "mode", "stride", *CONTAINER_PARAMETERS, *FRAME_PARAMETERS)


class Navigation:
    """Makes links that keep all of a request but what they are there to change."""

    def __init__(self, query: Query, scope: Scope, totals: Totals) -> None:
        self._view = query.given(_KEPT_IN_LINKS)
        self._containers = query.given(CONTAINER_PARAMETERS)
        self._threads, self._scope, self._targets = query.threads(), scope, totals.targets

    def served(self, periods: list[Period]) -> Served:
        """For one period, or for two that are compared."""
        chosen = sorted(self._scope.targets)
        threads = ", ".join(self._threads) or "all"
        facts = [
            f"Target{'s' * (len(chosen) > 1)} <b>{', '.join(chosen)}</b>",
            *links.containers_in_words(self._containers),
            f"threads <b>{escape(threads)}</b>",
            f"<b>{MODE_TITLES[self._scope.mode]}</b>",
            *([f"<b>{period_text(*periods[0])}</b>"] if len(periods) == 1 else []),
        ]
        onward = self._from_one(periods[0]) if len(periods) == 1 else self._from_two(*periods)
        html = (
            f"<div id=service><div id=scope>{' · '.join(facts)}</div>"
            '<div id=service-links role=navigation aria-label="History">'
            f"{link('Status', links.status_address(self._containers))}{''.join(onward)}"
            f"<details><summary>Change</summary>{self._form(periods[-1])}</details></div></div>"
        )
        title = ", ".join(chosen) if len(chosen) <= 3 else f"{len(chosen)} targets"
        return Served(html, links.query_text(self._at(periods)), title)

    def to_threads(self, names: list[str], periods: list[Period]) -> dict[str, str]:
        choices = {"All threads": "", **{name: name for name in names}} if self._threads else {}
        at = self._at(periods)
        return {text: profile_address({**at, "thread": name}) for text, name in choices.items()}

    def nearest(self, period: Period, held: list[Period]) -> dict[str, str]:
        """Periods of the same length on either side of one that the history lacks."""
        start, end = period
        length = max(end - start, SECOND)
        found = {}
        if earlier := [until for _, until in held if until <= start]:
            found["The last before that"] = earlier[-1] - length, earlier[-1]
        if later := [since for since, _ in held if since >= end]:
            found["The first after that"] = later[0], later[0] + length
        return {text: profile_address(self._at([each])) for text, each in found.items()}

    def _at(self, periods: list[Period]) -> links.Parameters:
        before = times(periods[0], "before_") if len(periods) > 1 else {}
        return {**self._view, **times(periods[-1]), **before}

    def _from_one(self, period: Period) -> list[str]:
        start, end = period
        earlier, later = (2 * start - end, start), (end, 2 * end - start)
        found = [
            link("← Earlier", profile_address(self._at([earlier])), "id=earlier rel=prev"),
            link("Later →", profile_address(self._at([later])), "id=later rel=next"),
            link("Compare with earlier", profile_address(self._at([earlier, period]))),
        ]
        if self._scope.mode != "cpu":
            found.append(link("CPU time", profile_address({**self._at([period]), "mode": ""})))
        elif any(each.waits for name, each in self._targets.items() if name in self._scope.targets):
            address = profile_address({**self._at([period]), "mode": "wall"})
            found.append(link("With waits", address + links.WITHOUT_IDLE))
        return found

    def _from_two(self, before: Period, after: Period) -> list[str]:
        return [
            link("Before alone", profile_address(self._at([before]))),
            link("After alone", profile_address(self._at([after]))),
            link("Swap", profile_address(self._at([after, before]))),
        ]

    def _form(self, period: Period) -> str:
        values = {name: given[0] for name, given in self._view.items() if len(given) == 1}
        # Its end is rounded up, so that the form asks for no less than the page shows.
        start, end = moment_text(period[0]), moment_text(period[1] + SECOND - 1)
        return links.form(self._targets, {**values, "from": start, "to": end})
