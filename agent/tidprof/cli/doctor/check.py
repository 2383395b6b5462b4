"""The outcome of one check."""

from enum import StrEnum
from typing import NamedTuple


class Grade(StrEnum):
    OK = "ok"
    # Profiles would be poorer for it.
    WARNING = "warning"
    # Nothing can be profiled until it is mended.
    FAILED = "failed"


class Check(NamedTuple):
    grade: Grade
    topic: str
    text: str
