"""A process's delays, from the kernel's taskstats. Importing this loads pyroute2."""

import struct
from typing import Any, NamedTuple

from pyroute2.netlink import NLM_F_REQUEST, genlmsg, nla
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.generic import GenericNetlinkSocket
from pyroute2.netlink.taskstats import TASKSTATS_CMD_GET, tcmd

# pyroute2's own layout ends before the reclaim fields. Version 15 alone moved them all.
_LAYOUT = struct.Struct("24xQ8xQ8xQ256xQ")
_LAYOUT_15 = struct.Struct("24xQ24xQ24xQ272xQ")


class Delays(NamedTuple):
    """How long a process has waited for block I/O and for memory.

    In nanoseconds, over all threads, exited ones included.
    """

    runqueue: int
    block_io: int
    swap_in: int
    reclaim: int


def parse_delays(stats: bytes) -> Delays:
    (version,) = struct.unpack_from("H", stats)
    return Delays(*(_LAYOUT_15 if version == 15 else _LAYOUT).unpack_from(stats))


class _Reply(genlmsg):  # type: ignore[misc]
    nla_map = ((5, "TASKSTATS_TYPE_AGGR_TGID", "process"),)

    class process(nla):  # type: ignore[misc]
        nla_map = ((3, "TASKSTATS_TYPE_STATS", "cdata"),)


class Taskstats:
    """Asks the kernel for processes' delays, over netlink.

    Use it from one thread. Raises OSError if the kernel has no taskstats or refuses them.
    """

    def __init__(self) -> None:
        self._socket = GenericNetlinkSocket()
        try:
            self._socket.bind("TASKSTATS", _Reply)
        except NetlinkError as error:
            self._socket.close()
            raise OSError(error.code, "this kernel has no taskstats") from None

    def delays(self, pid: int) -> Delays:
        """Raises ProcessLookupError if it has gone."""
        message = tcmd()
        message["cmd"], message["version"] = TASKSTATS_CMD_GET, 1
        message["attrs"].append(["TASKSTATS_CMD_ATTR_TGID", pid])
        try:
            replies: list[Any] = list(
                self._socket.nlm_request(message, self._socket.prid, msg_flags=NLM_F_REQUEST)
            )
        except NetlinkError as error:
            raise OSError(error.code, error.args[-1]) from None
        process = replies[0].get_attr("TASKSTATS_TYPE_AGGR_TGID")
        return parse_delays(bytes(process.get_attr("TASKSTATS_TYPE_STATS")))

    def close(self) -> None:
        self._socket.close()
