"""The socket that the service listens on. It is bound before anything slow is done."""

import contextlib
import errno
import os
import socket
import stat

from tidprof.errors import TidprofError
from tidprof.service.config.address import Address, ip_address


class Listener:
    """Binds at once, or raises TidprofError. Clients wait in its queue until a `Server` starts."""

    def __init__(self, address: Address) -> None:
        self.socket = _listen(address)
        self.socket.setblocking(False)
        self.address = address if address.path else Address(*self.socket.getsockname()[:2])

    @property
    def is_loopback(self) -> bool:
        address = ip_address(self.address.host)
        return address is not None and address.is_loopback

    def close(self) -> None:
        self.socket.close()
        if self.address.path:
            with contextlib.suppress(OSError):
                os.unlink(self.address.path)


def _listen(address: Address) -> socket.socket:
    try:
        if address.path:
            return _listen_on_path(address.path)
        family, *_, place = socket.getaddrinfo(address.host, address.port, 0, socket.SOCK_STREAM)[0]
        listener = socket.create_server(
            place, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=address.host == "::"
        )
        # The kernel holds a connection back until it has sent something, for up to a second.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
        return listener
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else str(error)
        raise TidprofError(
            f"cannot listen on {address}: {cause}. "
            f"{'Stop what listens there, or choose' if number == errno.EADDRINUSE else 'Choose'} "
            "another address with --listen or the config's 'listen'."
        ) from None


def _listen_on_path(path: str) -> socket.socket:
    # An agent that was killed has left its socket behind.
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o117)  # for the owner and the group
    try:
        listener.bind(path)
    except OSError:
        listener.close()
        raise
    finally:
        os.umask(mask)
    listener.listen(socket.SOMAXCONN)
    return listener
