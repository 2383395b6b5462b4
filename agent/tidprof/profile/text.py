"""Makes a target's bytes safe to show."""

import re

# Control characters, line separators, bidirectional overrides and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\udc80-\udcff]")
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")


def printable(raw: bytes | str) -> str:
    r"""Return valid text, with control characters and invalid UTF-8 spelled ``\xNN``."""
    text = raw.decode("utf-8", "surrogateescape") if isinstance(raw, bytes) else raw
    return _UNSAFE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode("utf-8", "surrogateescape"))


def original_bytes(text: str) -> bytes:
    """The reverse of `printable`."""
    return _ESCAPE.sub(lambda match: bytes.fromhex(match[1].decode()), text.encode())
