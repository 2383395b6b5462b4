"""Who may ask: local users, the token, the Host header and TLS."""

import base64
import contextlib
import hmac
import os
import re
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidprof.errors import TidprofError
from tidprof.service.config.address import ip_address
from tidprof.service.config.settings import Config
from tidprof.targets.launch import sudo_caller

if TYPE_CHECKING:
    import ssl

_MAX_TOKEN_SIZE = 4096


@dataclass(frozen=True, slots=True)
class Access:
    """Decides whether a request may be answered."""

    # Empty if none is asked for.
    token: bytes
    # Without a token, stacks are for everyone or for these local users.
    is_public: bool
    trusted_users: frozenset[int]
    protects_metrics: bool
    allowed_hosts: frozenset[str]
    tls: "ssl.SSLContext | None"

    def accepts_credentials(self, authorization: str) -> bool:
        """The token comes as a bearer token, or as the password of any user."""
        scheme, _, value = authorization.strip().partition(" ")
        offered = b""
        if scheme.lower() == "bearer":
            offered = value.strip().encode("latin-1", "replace")
        elif scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                offered = base64.b64decode(value).partition(b":")[2]
        return hmac.compare_digest(offered, self.token)

    def accepts_host(self, header: str, is_loopback: bool) -> bool:
        """A web page can point its own name at loopback, but its requests still carry that name."""
        if not is_loopback and not self.allowed_hosts:
            return True
        host = _host_name(header)
        return host in ("", "localhost", *self.allowed_hosts) or ip_address(host) is not None


def load_access(config: Config, create_token: bool = True) -> Access:
    token = b""
    if config.token_file:
        if create_token and not os.path.lexists(config.token_file):
            _create_token(config.token_file)
        if create_token or os.path.lexists(config.token_file):
            token = _read_token(config.token_file)
    tls = _load_tls(config.certificate_file, config.key_file) if config.key_file else None
    hosts = frozenset(map(_host_name, config.allowed_hosts))
    caller = sudo_caller()
    users = frozenset({0, os.geteuid(), *([caller.uid] if caller else [])})
    return Access(token, config.is_public, users, config.protect_metrics, hosts, tls)


def _host_name(authority: str) -> str:
    return re.sub(r":\d*$", "", authority.strip().lower()).strip("[]").removesuffix(".")


def _create_token(path: str) -> None:
    # It appears whole or not at all, so that a crash cannot leave an empty one.
    partial = f"{path}.{secrets.token_hex(4)}.partial"
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(32) + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.rename(partial, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise TidprofError(
            f"cannot create the token file {path}: {error.strerror}. "
            "Point auth.token_file into a directory that tidprof may write, or write a token there."
        ) from None


def _read_token(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            token = file.read(_MAX_TOKEN_SIZE).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        raise TidprofError(
            f"cannot read the token file {path}: {error.strerror}. Check auth.token_file."
        ) from None
    if not re.fullmatch(rb"[ -~]+", token):
        raise TidprofError(
            f"{path} does not hold a token. Write one line of ASCII into it, "
            "or delete it to have one generated."
        )
    return token


def _load_tls(certificate_file: str, key_file: str) -> "ssl.SSLContext":
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate_file, key_file, password="")
    except OSError as error:
        raise TidprofError(
            f"cannot use the certificate {certificate_file} with the key {key_file}: "
            f"{error.strerror}. Both must be PEM files that belong together, the key unencrypted."
        ) from None
    return context
