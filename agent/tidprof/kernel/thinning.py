"""The kinds of record that BPF can leave out, for the agent's CPU budget. See bpf/thinning.h."""

from typing import NamedTuple

from tidprof.kernel.records import Records


class ByKind(NamedTuple):
    """A number for each of those kinds."""

    samples: int = 0
    waits: int = 0
    # Births, ends and renames.
    thread_changes: int = 0


KEEP_ALL = ByKind(1, 1, 1)


def add_records(totals: ByKind, records: Records, period_ns: int) -> ByKind:
    """Each counts as all those that it stands for."""
    return ByKind(
        totals.samples + sum(sample.weight for sample in records.samples) // period_ns,
        totals.waits + sum(wait.stands_for for wait in records.waits),
        totals.thread_changes + sum(reading.stands_for for reading in records.clocks),
    )
