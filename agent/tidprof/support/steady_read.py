"""Reads something that another process may be changing."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

_TRIES = 5

Value = TypeVar("Value")


def read_steadily(read: Callable[[], Value], error: type[Exception]) -> Value | None:
    """What `read` gives twice. None if it keeps changing, or raising `error`."""
    seen: list[Value] = []
    for _ in range(_TRIES):
        with contextlib.suppress(error):
            if (value := read()) in seen:
                return value
            seen.append(value)
    return None
