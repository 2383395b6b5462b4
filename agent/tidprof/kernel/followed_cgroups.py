"""Tells BPF which containers and cgroups the targets want. See bpf/followed_cgroups.h."""

import sys
from collections.abc import Mapping
from ctypes import c_uint64
from typing import NamedTuple

from tidprof.kernel import abi
from tidprof.kernel.maps import Map
from tidprof.kernel.records import Identities
from tidprof.kernel.ring import Ring
from tidprof.targets.cgroup_tree import Container

# Its records only wake the agent, so this is just a whole number of pages of any size.
NOTICE_RING_SIZE = 128 << 10


class Followed(NamedTuple):
    """What holds for a cgroup and its descendants."""

    targets: int = 0
    # Set if one of those targets is chosen by container or pod.
    container: Container | None = None


class FollowedCgroups:
    """Keeps BPF's map equal to what it is given."""

    def __init__(self, descriptors: dict[str, int], identities: Identities) -> None:
        self.notices = Ring(descriptors["new_cgroups"], NOTICE_RING_SIZE)
        self._map = Map(descriptors["followed_cgroups"], c_uint64, abi.FollowedCgroup)
        self._identities = identities
        self.written: dict[int, Followed] = {}

    def take_notices(self) -> bool:
        """Whether a cgroup has been made since the last call."""
        return not self.notices.is_empty and bool(self.notices.drain(sys.maxsize))

    def write(self, wanted: Mapping[int, Followed]) -> None:
        """By the cgroups' ids. What does not fit is missing from `written` afterwards."""
        for cgroup_id in self.written.keys() - wanted.keys():
            self._map.delete(c_uint64(cgroup_id))
            del self.written[cgroup_id]
        for cgroup_id, followed in wanted.items():
            container = followed.container
            number = (
                self._identities.number(container.cgroup_id, container.name) if container else 0
            )
            if self.written.get(cgroup_id) != followed and self._map.put(
                c_uint64(cgroup_id), abi.FollowedCgroup(followed.targets, number)
            ):
                self.written[cgroup_id] = followed
