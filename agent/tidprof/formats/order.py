"""One module's hot symbols, for a linker's ``--symbol-ordering-file``."""

import re
from collections import Counter

from tidprof.errors import TidprofError
from tidprof.profile.model import CodeKind, Frame, Profile
from tidprof.profile.per_frame import PerFrame
from tidprof.profile.text import printable

# Code that the user is unlikely to be linking.
_SYSTEM_DIRECTORIES = ("/lib", "/bin/", "/sbin/", "/usr/lib", "/usr/bin/", "/usr/sbin/")
# No demangled name and no stub of the linker's own is a symbol that it could move.
_NOT_A_SYMBOL = re.compile(r"^$|::|\(.*\)$|@plt$|^[#\[]")
_MAX_MODULES_LISTED = 8

# Self and total time, by module's path and symbol.
_Heat = dict[str, dict[str, tuple[int, int]]]


def render(profile: Profile) -> bytes:
    return order_file(profile, None)[1]


def order_file(profile: Profile, wanted: str | None) -> tuple[str, bytes]:
    """The path of the module, which `wanted` may give or name, and its symbols, hottest first."""
    heat = _heat(profile)
    path = _choose_module(heat, wanted)
    symbols = sorted(sorted(heat[path]), key=heat[path].__getitem__, reverse=True)
    return path, "".join(f"{symbol}\n" for symbol in symbols).encode()


def _heat(profile: Profile) -> _Heat:
    symbols_of = PerFrame(_symbol)
    self_ns: Counter[tuple[str, str] | None] = Counter()
    total_ns: Counter[tuple[str, str] | None] = Counter()
    for (_, stack), weight in profile.stacks.items():
        # Inlined code lies in its caller's section.
        symbols = symbols_of([frame for frame in stack.frames if not frame.inlined])
        total_ns.update(dict.fromkeys(symbols, weight.nanoseconds))
        self_ns.update(dict.fromkeys(symbols[-1:], weight.nanoseconds))
    heat: _Heat = {}
    for key in filter(None, total_ns):
        heat.setdefault(key[0], {})[key[1]] = self_ns[key], total_ns[key]
    return heat


def _symbol(frame: Frame) -> tuple[str, str] | None:
    symbol = frame.symbol or frame.function
    is_linked = frame.kind is CodeKind.NATIVE and frame.module.path[:1] not in ("", "[")
    if not (is_linked and frame.named) or _NOT_A_SYMBOL.search(symbol):
        return None
    return frame.module.path, symbol


def _choose_module(heat: _Heat, wanted: str | None) -> str:
    def promise(path: str) -> tuple[bool, int, int]:
        self_ns, total_ns = zip(*heat[path].values(), strict=True)
        return not path.startswith(_SYSTEM_DIRECTORIES), sum(self_ns), max(total_ns)

    paths = sorted(sorted(heat), key=promise, reverse=True)
    if not paths:
        raise TidprofError(
            "the profile has no native symbols to order. Record a build that is not stripped, "
            "and keep the profile as .pb.gz: folded stacks name no modules."
        )
    for path in paths:
        if wanted in (None, path, path.rpartition("/")[2]):
            return path
    raise TidprofError(
        f"the profile has no symbols of '{printable(wanted or '')}'. "
        f"Give --module one of: {', '.join(paths[:_MAX_MODULES_LISTED])}"
    )
