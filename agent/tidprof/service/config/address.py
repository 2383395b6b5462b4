"""Where the service listens."""

import ipaddress
import re
from typing import NamedTuple


class Address(NamedTuple):
    """A host and a port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    # Of a Unix socket, which has no host or port.
    path: str = ""

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


DEFAULT_ADDRESS = Address("127.0.0.1", 9947)


def parse_address(text: str) -> Address:
    """Raises ValueError with the form."""
    if text.startswith("unix:") and text != "unix:" and "\0" not in text:
        return Address(path=text.removeprefix("unix:"))
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})", text, re.ASCII)
    if match is None or int(match[3]) > 65535:
        raise ValueError("HOST:PORT or unix:PATH, like 127.0.0.1:9947 or [::1]:9947")
    return Address(match[1] or match[2] or "0.0.0.0", int(match[3]))


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
