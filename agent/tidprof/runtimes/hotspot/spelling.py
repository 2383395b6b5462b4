"""Spells generated classes so that they have the same name in every run."""

import re

# A hidden class, such as a lambda's, ends in its address, and up to JDK 17 a lambda has a serial
# number before that. Proxies and reflection's accessors are numbered as they are first needed.
_OF_ONE_RUN = re.compile(
    rb"(?:(?<=\$\$Lambda)\$\d+)?[+/.]0x[0-9a-f]+(?=\.[^.(]+\()"
    rb"|(?<=\$\$Lambda)\$\d+(?:[/.]\d+)?(?=\.[^.(]+\()"
    rb"|(?<=^jdk\.proxy)\d+|(?<=\.\$Proxy)\d+"
    rb"|(?<=\.GeneratedMethodAccessor)\d+|(?<=ConstructorAccessor)\d+"
)


def stable_name(method: bytes) -> bytes:
    return _OF_ONE_RUN.sub(b"", method)
