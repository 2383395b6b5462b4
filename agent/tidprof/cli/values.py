"""Turns an option's text into its value, as argparse's `type`."""

import math
from argparse import ArgumentTypeError

from tidprof.targets.cpus import parse_cpus

# Thirty years. The kernel's sleeps overflow at about ten times this.
_MAX_SECONDS = 1e9


def positive_integer(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def ids(text: str) -> list[int]:
    """Spaces and line ends separate too, for the sake of "$(pgrep ...)"."""
    return [positive_integer(part) for part in text.replace(",", " ").split() or [text]]


def rate(text: str) -> int:
    if (hertz := positive_integer(text)) > 10**9:
        raise ArgumentTypeError(f"{text!r} is more than one sample a nanosecond")
    return hertz


def cpus(text: str) -> frozenset[int]:
    try:
        return parse_cpus(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not {error}") from None


def seconds(text: str) -> float:
    if not 0 < (value := _number(text)) <= _MAX_SECONDS:
        raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0, like 2.5")
    return value


def percent(text: str) -> float:
    if not 0 <= (value := _number(text.removesuffix("%"))) <= 100:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 100, like 2.5")
    return value


def growth(text: str) -> float:
    """In percent, of which 100 is twice as much."""
    if not 0 <= (value := _number(text.removesuffix("%"))) < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a percentage of 0 or more, like 20")
    return value


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
