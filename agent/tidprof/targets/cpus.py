"""Lists of CPUs, as the kernel and taskset write them."""

import itertools
import re
from collections.abc import Iterable

# The most that a kernel can be built for.
_MAX_CPUS = 8192


def parse_cpus(text: str) -> frozenset[int]:
    """Raises ValueError, whose text completes "this is not ..."."""
    cpus: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,4})(?:\s*-\s*([0-9]{1,4}))?\s*", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (1, 0)
        if not first <= last < _MAX_CPUS:
            raise ValueError('a list of CPUs, like "0-3,8"')
        cpus.update(range(first, last + 1))
    return frozenset(cpus)


def cpus_text(cpus: Iterable[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(cpus)), lambda pair: pair[1] - pair[0])
    members = ([cpu for _, cpu in run] for _, run in runs)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in members)
