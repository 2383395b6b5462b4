"""The parameters of the profile routes."""

import dataclasses
import difflib
import functools
import time
from collections.abc import Callable, Collection
from http import HTTPStatus
from typing import NoReturn
from urllib.parse import parse_qs

from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.text import printable
from tidprof.service.config.moments import parse_moment
from tidprof.service.config.quantities import SECOND, parse_duration
from tidprof.service.http.exchange import Refusal
from tidprof.targets.container_choice import ContainerChoice
from tidprof.targets.target import MODES

# Go's own default. The longest bounds the memory that waiting requests hold.
_DEFAULT_CAPTURE_NS, _MAX_CAPTURE_NS = 30 * SECOND, 300 * SECOND
_DEFAULT_LAST_NS = 300 * SECOND
# A scraper may repeat one for each of its hosts, so repeats do not count.
_MAX_PARAMETERS = 100
_MAX_VALUE_LENGTH = 256
FRAME_PARAMETERS = tuple(field.name for field in dataclasses.fields(FrameOptions))

CONTAINER_PARAMETERS = ContainerChoice._fields


class Query:
    """Reads and checks a request's parameters.

    Each method raises `Refusal`. An empty value, as a form sends, counts as none.
    """

    def __init__(self, text: str, known: Collection[str]) -> None:
        distinct = dict.fromkeys(text.split("&"))
        if len(distinct) > _MAX_PARAMETERS:
            _refuse(f"There are over {_MAX_PARAMETERS} parameters.")
        self._values = parse_qs("&".join(map(_as_in_urls, distinct)), errors="surrogateescape")
        for name, values in self._values.items():
            if name not in known:
                _refuse(f"There is no parameter {_quoted(name)}. {_choices(name, known)}")
            if any(len(value) > _MAX_VALUE_LENGTH for value in values):
                _refuse(f"'{name}' is longer than {_MAX_VALUE_LENGTH} characters.")

    def given(self, names: Collection[str]) -> dict[str, list[str]]:
        """Those of these parameters that the request has, as they were typed."""
        return {name: values for name, values in self._values.items() if name in names}

    def targets(self, configured: Collection[str]) -> frozenset[str]:
        for name in self._values.get("target", ()):
            if name not in configured:
                _refuse(f"There is no target {_quoted(name)}. {_choices(name, configured)}")
        return frozenset(self._values.get("target", configured))

    def mode(self) -> str:
        name = self._one("mode") or "cpu"
        if name not in MODES:
            _refuse(f"There is no mode {_quoted(name)}. {_choices(name, MODES)}")
        return name

    def threads(self) -> tuple[str, ...]:
        return tuple(map(printable, self._values.get("thread", ())))

    def containers(self) -> ContainerChoice:
        return ContainerChoice(*(tuple(self._values.get(n, ())) for n in CONTAINER_PARAMETERS))

    def format(self, formats: Collection[str], default: str) -> str:
        name = self._one("format") or default
        if name not in formats:
            _refuse(f"There is no format {_quoted(name)}. {_choices(name, formats)}")
        return name

    def frames(self) -> FrameOptions:
        options = FrameOptions(**{name: self.flag(name, False) for name in FRAME_PARAMETERS})
        if options.conflict:
            _refuse("'{}' and '{}' contradict each other. Drop one.".format(*options.conflict))
        return options

    def stride(self) -> int | None:
        return self._parsed("stride", _parse_count)

    def flag(self, name: str, default: bool) -> bool:
        text = self._one(name)
        if text not in ("", "0", "1", "false", "true"):
            _refuse(f"'{name}' must be 0 or 1. It is {_quoted(text)}.")
        return text in ("1", "true") if text else default

    def capture_ns(self) -> int:
        nanoseconds = self._parsed("seconds", parse_duration) or _DEFAULT_CAPTURE_NS
        if nanoseconds > _MAX_CAPTURE_NS:
            _refuse(
                f"'seconds' may be {_MAX_CAPTURE_NS // SECOND} at most. "
                "For longer, ask /profile?last=... afterwards."
            )
        return nanoseconds

    def period(self) -> tuple[int, int]:
        """In nanoseconds since the epoch."""
        now = time.time_ns()
        last = self._parsed("last", parse_duration)
        start, end = self._ends("", now)
        if start is None:
            if end is not None and last is None:
                _refuse("'to' needs 'from' or 'last'.")
            end = now if end is None else end
            return end - (last or _DEFAULT_LAST_NS), end
        if last is not None:
            _refuse("Give either 'last' or 'from', not both.")
        return start, max(now, start + 1) if end is None else end

    def earlier_period(self) -> tuple[int, int] | None:
        """The one that `period` is to be compared with."""
        start, end = self._ends("before_", time.time_ns())
        if (start is None) != (end is None):
            _refuse("A comparison needs both 'before_from' and 'before_to'.")
        return None if start is None or end is None else (start, end)

    def _ends(self, prefix: str, now: int) -> tuple[int | None, int | None]:
        start = self._parsed(f"{prefix}from", functools.partial(parse_moment, now=now))
        end = self._parsed(f"{prefix}to", functools.partial(parse_moment, now=now, after=start))
        if start is not None and end is not None and end <= start:
            _refuse(f"'{prefix}to' must be later than '{prefix}from'.")
        return start, end

    def _one(self, name: str) -> str:
        values = self._values.get(name, [""])
        # Alloy and Parca add `seconds` again for each host that they scrape.
        if len(set(values)) > 1:
            _refuse(f"'{name}' has several values. Give it once.")
        return values[0]

    def _parsed(self, name: str, parse: Callable[[str], int]) -> int | None:
        text = self._one(name).strip()
        try:
            return parse(text) if text else None
        except ValueError as error:
            _refuse(f"'{name}' must be {error}. It is {_quoted(text)}.")


def _as_in_urls(parameter: str) -> str:
    """A frame option may be spelled as on the command line: with dashes, and with no value."""
    name, equals, value = parameter.partition("=")
    if name.replace("-", "_") not in FRAME_PARAMETERS:
        return parameter
    return f"{name.replace('-', '_')}={value if equals else 1}"


def _parse_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ValueError("a whole number above 0")
    return int(text)


def _choices(given: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(given, known, 1)
    return f"Did you mean '{near[0]}'?" if near else f"There are: {', '.join(known)}."


def _quoted(text: str) -> str:
    return f"'{printable(text[:_MAX_VALUE_LENGTH])}'"


def _refuse(why: str) -> NoReturn:
    raise Refusal(HTTPStatus.BAD_REQUEST, why)
