"""Links and the form, by which one of the service's pages leads to another. All text is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from urllib.parse import urlencode

from tidprof.profile.quality import MODE_TITLES
from tidprof.profile.text import printable
from tidprof.service.config.moments import exact_text
from tidprof.service.config.settings import TargetSettings
from tidprof.service.http.query import CONTAINER_PARAMETERS

Parameters = Mapping[str, str | Sequence[str]]
# A link in a waiting mode starts without the threads that only wait for work.
WITHOUT_IDLE = "#hideIdle"


def query_text(parameters: Parameters) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return urlencode(given, doseq=True, safe=":*", errors="surrogateescape")


def times(period: tuple[int, int], prefix: str = "") -> dict[str, str]:
    return {f"{prefix}from": exact_text(period[0]), f"{prefix}to": exact_text(period[1])}


def profile_address(parameters: Parameters) -> str:
    return f"profile?{query_text(parameters)}"


def status_address(parameters: Parameters) -> str:
    return f"./?{query_text(parameters)}".removesuffix("?")


def containers_in_words(parameters: Mapping[str, Sequence[str]]) -> list[str]:
    return [
        f"{name} <b>{escape(printable(', '.join(globs)))}</b>" for name, globs in parameters.items()
    ]


def link(text: str, address: str, attributes: str = "") -> str:
    return f'<a href="{escape(address)}"{attributes and " "}{attributes}>{escape(text)}</a>'


def form(targets: Mapping[str, TargetSettings], values: Mapping[str, str]) -> str:
    """Asks for a flame graph. `values` are those that its fields start with."""

    def choice(title: str, name: str, options: Iterable[tuple[str, str]]) -> str:
        listed = "".join(
            f'<option value="{value}"{" selected" * (value == values.get(name))}>{text}</option>'
            for value, text in options
        )
        return f"<label>{title}<select name={name}>{listed}</select></label>"

    def field(title: str, name: str, example: str) -> str:
        value = escape(values.get(name, ""))
        return (
            f'<label>{title}<input name={name} value="{value}" placeholder="{example}" '
            "autocapitalize=off spellcheck=false></label>"
        )

    has_containers = any(each.selectors.chooses_containers for each in targets.values())
    has_waits = any(each.waits for each in targets.values())
    fields = [
        choice("Target", "target", [("", "all"), *((name, name) for name in targets)]),
        *(field(name.title(), name, "all") for name in CONTAINER_PARAMETERS if has_containers),
        field("Thread", "thread", "all"),
        choice("Mode", "mode", MODE_TITLES.items()) if has_waits else "",
        field("From (UTC)", "from", "now-5m or 05:28"),
        field("To (UTC)", "to", "now"),
    ]
    return f'<form action="profile">{"".join(fields)}<button>Flame graph</button></form>'
