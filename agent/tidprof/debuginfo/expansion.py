"""Turns one module's frames into chains of source functions."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping

from tidprof.debuginfo.places import DwarfFunction
from tidprof.debuginfo.reader import Scope
from tidprof.elf.module import ElfModule
from tidprof.naming.symbols import Symbols
from tidprof.profile.model import CodeKind, Frame
from tidprof.profile.text import printable

# What a compiler appends to a specialised copy or a part: .cold, .isra.0, .llvm.123 and so on.
_CLONE_SUFFIX = re.compile(rb"(\.(cold|part|isra|constprop|lto_priv|localalias|llvm|[0-9]+))+\Z")
# The longest path that Linux takes.
_MAX_PATH_BYTES = 4096


def wanted_addresses(frames: Collection[Frame], file: ElfModule) -> set[int]:
    """The frames' own, and the starts of their symbols, which say where each function lives."""
    symbols = (file.symbol_at(frame.address) for frame in frames)
    return {frame.address for frame in frames} | {symbol.start for symbol in symbols if symbol}


def expand_frames(
    frames: Collection[Frame], scopes: Mapping[int, list[Scope]], file: ElfModule, symbols: Symbols
) -> dict[Frame, tuple[Frame, ...]]:
    """Each chain starts with the frame itself and ends with the innermost inlined function."""
    path = functools.cache(lambda raw: printable(raw[:_MAX_PATH_BYTES]))
    names = _symbol_names({s.function for chain in scopes.values() for s in chain}, file)
    # All frames of one symbol get one place, even at addresses that DWARF leaves out.
    owners = {frame: _owner(frame, file) for frame in frames}
    homes: dict[int | str, tuple[bytes, int]] = {}
    for frame in sorted(frames, key=lambda frame: frame.address):
        owner = owners[frame]
        at_start = scopes.get(owner) if isinstance(owner, int) else None
        if chain := at_start or scopes.get(frame.address):
            homes.setdefault(owner, _home(chain[0]))

    def place(frame: Frame, home: tuple[bytes, int], scope: Scope | None) -> Frame:
        # A frame has one file. A line of another, included into the body, would be wrong in it.
        line = scope.line if scope and scope.file == home[0] else 0
        return frame._replace(file=path(home[0]), start_line=home[1], line=line)

    def inlined(frame: Frame, scope: Scope) -> Frame:
        name = names.get(scope.function[:3], scope.function.name)
        inner = symbols.named_frame(name or b"[inlined]", frame.module, frame.address)
        inner = inner._replace(inlined=True, named=bool(name), is_machinery=frame.is_machinery)
        return place(inner, _home(scope), scope)

    expanded = {}
    for frame in frames:
        chain = scopes.get(frame.address, [])
        outer = frame if frame.named else _name_late(frame, chain, file, symbols)
        if home := homes.get(owners[frame]):
            outer = place(outer, home, chain[0] if chain else None)
        expanded[frame] = (outer, *(inlined(frame, scope) for scope in chain[1:]))
    return expanded


def join_chains(chains: Iterable[tuple[Frame, ...]]) -> tuple[Frame, ...]:
    """A stack from its frames' chains, root first.

    What is inlined into an interpreter's loop does the work of the innermost frame that the loop
    runs, so it goes after those.
    """
    frames: list[Frame] = []
    held: tuple[Frame, ...] = ()
    for chain in chains:
        if held and chain[0].kind is not CodeKind.INTERPRETED:
            frames += held
            held = ()
        if chain[0].is_machinery and chain[1:]:
            chain, held = chain[:1], chain[1:]
        frames += chain
    return (*frames, *held)


def _owner(frame: Frame, file: ElfModule) -> int | str:
    """Where its symbol starts or, without one, its label."""
    symbol = file.symbol_at(frame.address)
    return frame.function if symbol is None else symbol.start


def _home(scope: Scope) -> tuple[bytes, int]:
    function = scope.function
    return (function.file, function.line) if function.file else (scope.file, 0)


def _name_late(frame: Frame, chain: list[Scope], file: ElfModule, symbols: Symbols) -> Frame:
    """By a debug file that has been downloaded since, or that has DWARF but no symbols."""
    symbol = file.symbol_at(frame.address)
    name = symbol.name if symbol else chain[0].function.name if chain else b""
    if not name:
        return frame
    named = symbols.named_frame(name, frame.module, frame.address)
    return frame._replace(function=named.function, symbol=named.symbol, named=True)


def _symbol_names(
    functions: set[DwarfFunction], file: ElfModule
) -> dict[tuple[object, ...], bytes]:
    """The symbol table's names for functions that also have a copy of their own.

    DWARF's can differ: it has no parameters for a static C++ function, and knows no aliases.
    """
    names: dict[tuple[object, ...], bytes] = {}
    for function in sorted(functions):
        if function.copy_address and (symbol := file.symbol_at(function.copy_address)):
            name = _CLONE_SUFFIX.sub(b"", symbol.name)
            if _are_akin(function.name, name):
                names.setdefault(function[:3], name)
    return names


def _are_akin(source_name: bytes, symbol: bytes) -> bool:
    """A linker may fold identical functions, which leaves a copy under a stranger's name."""
    if source_name.startswith((b"_Z", b"_R")):
        return False  # it is a symbol already
    if not symbol.startswith(b"_Z"):
        return source_name.endswith(symbol.lstrip(b"_"))
    last = _last_part(source_name).lstrip(b"~")
    return last.startswith(b"operator") or b"%d%s" % (len(last), last) in symbol


def _last_part(name: bytes) -> bytes:
    """A name without its scopes and template arguments."""
    depth = 0
    for at in range(len(name) - 1, 0, -1):
        depth += (name[at] == ord(">")) - (name[at] == ord("<"))
        if depth == 0:
            name = name[:at] if name[at] == ord("<") else name
            break
    return name.rpartition(b"::")[2]
