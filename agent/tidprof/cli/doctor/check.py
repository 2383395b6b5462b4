"""The outcome of one check."""

from enum import StrEnum
from typing import NamedTuple


class Grade(StrEnum):
    """How well a check went."""

    OK = "ok"
    # Profiles would be poorer for it.
    WARNING = "warning"
    # Nothing can be profiled until it is mended.
    FAILED = "failed"


class Check(NamedTuple):
    """One line of `tidprof doctor`'s report."""

    grade: Grade
    topic: str
    text: str
