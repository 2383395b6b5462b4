"""Finds the local user at the other end of a connection."""

import ipaddress
import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def peer_user(connection: socket.socket) -> int | None:
    """None if the peer is on another host, has gone, or cannot be found."""
    try:
        if connection.family != socket.AF_UNIX:
            return _tcp_owner(connection.getpeername()[:2], connection.getsockname()[:2])
        found = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    except OSError:
        return None
    return int(_CREDENTIALS.unpack(found)[1])


def _tcp_owner(source: tuple[str, int], destination: tuple[str, int]) -> int | None:
    from pyroute2.netlink.diag import DiagSocket

    wanted = _plain(*source), _plain(*destination)
    with DiagSocket() as diag:
        # An IPv6 socket can connect to an IPv4 address.
        for family in (socket.AF_INET, socket.AF_INET6):
            for found in diag.get_sock_stats(family, sport=source[1], dport=destination[1]):
                # A socket that its process has closed has no inode, and is reported as root's.
                if found.get("idiag_inode") and wanted == (
                    _plain(found["idiag_src"], found["idiag_sport"]),
                    _plain(found["idiag_dst"], found["idiag_dport"]),
                ):
                    return int(found["idiag_uid"])
    return None


def _plain(host: str, port: int) -> tuple[object, int]:
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address, port
