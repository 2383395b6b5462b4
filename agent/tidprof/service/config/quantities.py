"""Quantities as people write them, such as 5m or 2%. A parser's ValueError holds the form."""

import re

SECOND = 1_000_000_000

NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_SECONDS_IN = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(f"({NUMBER}) ?(ms|[wdhms]) ?", re.ASCII)
_SIZE = re.compile(f"({NUMBER}) ?(?:([kmgt])(i?b)?|b?)", re.ASCII | re.IGNORECASE)
# An agent that takes no samples still uses about a third of this.
_SMALLEST_CPU_PERCENT = 0.5


def parse_duration(text: str) -> int:
    """In nanoseconds. A bare number is seconds."""
    if re.fullmatch(NUMBER, text, re.ASCII):
        text += "s"
    parts = _DURATION_PART.findall(text)
    nanoseconds = round(sum(float(number) * _SECONDS_IN[unit] for number, unit in parts) * SECOND)
    if nanoseconds <= 0 or _DURATION_PART.sub("", text):
        raise ValueError("a duration above 0, like 90s, 5m, 1h30m or 7d")
    return nanoseconds


def parse_size(text: str) -> int:
    """In bytes. MB is 1000², and MiB, like systemd's M, is 1024²."""
    match = _SIZE.fullmatch(text)
    if match is None:
        raise ValueError("a size, like 500MB or 2GiB")
    number, prefix, unit = (part.lower() for part in match.groups(""))
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return round(float(number) * float(1000 if unit == "b" else 1024) ** power)


def parse_cpu_share(text: str) -> float:
    """Of one core. A bare number is refused, since 2 could be cores or percent."""
    match = re.fullmatch(rf"\s*({NUMBER}|\.\d{{1,15}})\s*%\s*", text.replace(",", "."))
    if match is None or not _SMALLEST_CPU_PERCENT <= float(match[1]) <= 100:
        raise ValueError(f'a share of one core from {_SMALLEST_CPU_PERCENT}% to 100%, like "2%"')
    return float(match[1]) / 100
