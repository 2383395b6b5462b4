"""The rows of the two tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tidprof.cli.top.window import Snapshot
from tidprof.formats.labels import process_label, thread_name
from tidprof.profile.model import Frame, Profile, Thread
from tidprof.profile.totals import function_totals, weights_by_stack

Identity = tuple[str, str, str, int]
# The key of the row that adds up the others.
ALL_THREADS = Thread(0, -1, "", "")


class ThreadRow(NamedTuple):
    """One thread, or several with the same names, in the table of threads."""

    key: Thread
    threads: frozenset[Thread]
    cpu_ns: int
    runqueue_ns: int

    @property
    def name(self) -> str:
        if self.key == ALL_THREADS:
            return f"all threads ({len(self.threads):,})"
        name = thread_name(self.key)
        return name if self.key.tid else f"{name} ({len(self.threads):,} gone)"


class FunctionRow(NamedTuple):
    """One function in the table of functions."""

    key: Identity
    frame: Frame
    self_ns: int
    total_ns: int


def gone_key(thread: Thread) -> Thread:
    """Threads that have ended or been renamed share a row by name: there can be thousands."""
    return thread._replace(pid=0, tid=0, kernel_name="")


def thread_rows(snapshot: Snapshot, containing: str) -> list[ThreadRow]:
    """The sum comes first."""
    cpu, runqueue = snapshot.profile.accounted_ns, snapshot.runqueue_ns
    sampled = (thread for thread, _ in snapshot.profile.stacks)
    groups: defaultdict[Thread, set[Thread]] = defaultdict(set, {ALL_THREADS: set()})
    for thread in {*snapshot.present, *cpu, *sampled}:
        if _matches(containing, thread.name, process_label(thread), str(thread.tid)):
            groups[thread if thread in snapshot.present else gone_key(thread)].add(thread)
            groups[ALL_THREADS].add(thread)
    return [
        ThreadRow(
            key, frozenset(group), sum(cpu[t] for t in group), sum(runqueue[t] for t in group)
        )
        for key, group in groups.items()
    ]


def function_rows(profile: Profile, callees: Sequence[Frame], containing: str) -> list[FunctionRow]:
    """With `callees`, a chain of calls from the innermost outwards, the callers of its last."""
    if callees:
        rows = _caller_rows(profile, [frame.identity for frame in callees])
    else:
        totals = function_totals(profile)
        rows = [FunctionRow(f.frame.identity, f.frame, f.self_ns, f.total_ns) for f in totals]
    return [row for row in rows if _matches(containing, row.frame.function, row.frame.module_label)]


def _caller_rows(profile: Profile, chain: list[Identity]) -> list[FunctionRow]:
    """Self and total are those of the chain's innermost function, split by caller."""
    rows: dict[Identity, FunctionRow] = {}
    for stack, weight in weights_by_stack(profile).items():
        nanoseconds = weight.nanoseconds
        outwards = [frame.identity for frame in reversed(stack.frames)]
        # As in the totals, a recursive function counts once, at its innermost call.
        depth = outwards.index(chain[0]) if chain[0] in outwards else len(outwards)
        above = depth + len(chain)
        if above < len(outwards) and outwards[depth:above] == chain:
            key = outwards[above]
            row = rows.get(key) or FunctionRow(key, stack.frames[-1 - above], 0, 0)
            self_ns = row.self_ns + (0 if depth else nanoseconds)
            rows[key] = row._replace(self_ns=self_ns, total_ns=row.total_ns + nanoseconds)
    return list(rows.values())


def _matches(part: str, *texts: str) -> bool:
    return not part or any(part.casefold() in text.casefold() for text in texts)
