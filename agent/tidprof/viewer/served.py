"""What the service adds to a flame graph page of its history."""

from collections.abc import Sequence
from typing import NamedTuple


class Served(NamedTuple):
    """The defaults are those of a page that is a file."""

    # HTML: what is shown, and the links to other pages.
    navigation: str = ""
    # The query that will give this page on any later day.
    link: str = ""
    title: str = ""
    # From the profile's start, in nanoseconds. Each tick stands for the one that it starts.
    intervals: Sequence[tuple[int, int]] = ()
    # How much time those hold for each second that was read.
    stride: float = 1
