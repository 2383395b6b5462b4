"""Keeps the targets that are chosen by container, pod or a cgroup's glob up to date."""

import math
import time
from collections.abc import Iterable, Sequence

from tidprof.kernel import abi
from tidprof.kernel.followed_cgroups import Followed, FollowedCgroups
from tidprof.profile.findings import Findings
from tidprof.targets.cgroup_tree import MAX_CGROUPS, Cgroup, CgroupTree
from tidprof.targets.target import Target

# A name may be written after its cgroup is made. So more walks follow, at pauses that double.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 30.0
# While cgroups are made all the time, walks take this share of it, but are a second apart at most.
_SHARE_OF_TIME, _LONGEST_REST_SECONDS = 0.02, 1.0
_TOO_MANY_NOTE = (
    f"Some cgroups are not followed: the limits are {MAX_CGROUPS:,} on the host, and "
    f"{abi.MAX_FOLLOWED_CGROUPS:,} that are chosen. Choose the cgroup above them by its path."
)


class CgroupFollower:
    """Walks the cgroup tree when BPF says that it has grown, and tells BPF what it found."""

    def __init__(self, followed: FollowedCgroups, findings: Findings) -> None:
        self._followed, self._findings = followed, findings
        self._targets: list[tuple[int, Target]] = []
        self._tree: CgroupTree | None = None
        # As `time.monotonic()`.
        self._due_at = math.inf
        self._rests_until = self._pause = 0.0

    @property
    def seconds_to_next_walk(self) -> float:
        return max(self._due_at - time.monotonic(), 0)

    def retarget(self, targets: Sequence[Target | None]) -> None:
        """Call it before the selection is told of them."""
        self._targets = [
            (1 << position, target)
            for position, target in enumerate(targets)
            if target and target.follows_cgroups
        ]
        self._pause = _FIRST_PAUSE_SECONDS
        if self._targets:
            self._walk()
        else:
            self._due_at = math.inf
            self._followed.write({})

    def follow(self) -> bool:
        """Returns whether more cgroups are now chosen, or the same ones by other targets."""
        if self._followed.take_notices() and self._targets:
            self._due_at, self._pause = self._rests_until, _FIRST_PAUSE_SECONDS
        if time.monotonic() < self._due_at:
            return False
        before = set(self._followed.written.items())
        self._walk()
        return not before.issuperset(self._followed.written.items())

    def _walk(self) -> None:
        began = time.thread_time()
        self._tree = self._tree or CgroupTree()
        found = self._tree.walk(any(target.cgroup_globs for _, target in self._targets))
        wanted = _entries_for(found, self._targets)
        self._followed.write(wanted)
        if len(found) == MAX_CGROUPS or len(self._followed.written) < len(wanted):
            self._findings.problem("cgroup_not_followed", _TOO_MANY_NOTE)
        now, rest = time.monotonic(), (time.thread_time() - began) / _SHARE_OF_TIME
        self._rests_until = now + min(rest, _LONGEST_REST_SECONDS)
        self._due_at = max(now + self._pause, self._rests_until)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)


def _entries_for(
    cgroups: Iterable[Cgroup], targets: Sequence[tuple[int, Target]]
) -> dict[int, Followed]:
    """Only a cgroup that differs from its parent needs one."""
    by_container = sum(bit for bit, target in targets if target.containers)
    in_force, entries = {0: Followed()}, {}
    for cgroup in cgroups:
        inherited = in_force[cgroup.parent_id]
        bits = inherited.targets | sum(bit for bit, each in targets if each.wants_cgroup(cgroup))
        in_force[cgroup.id] = own = Followed(
            bits, cgroup.container if bits & by_container else None
        )
        if own != inherited:
            entries[cgroup.id] = own
    return entries
