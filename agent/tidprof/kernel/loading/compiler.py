"""Turns the BPF source into instructions that fit every kernel of one processor.

They are taken from the package if it carries them, then from the cache, and only then from bcc.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tidprof.kernel.loading import code_cache, constants, inputs
from tidprof.process.procfs import TICKS_PER_SECOND

# Only `make dist` fills this. A file's name is the hash of all that went into it.
CARRIED_DIRECTORY = Path(__file__).with_name("compiled")
# The code that decides what comes out.
_MAKERS = ("bcc.py", "bcc_child.py", "compiler.py", "constants.py")


class MapShape(NamedTuple):
    """What it takes to create a BPF map."""

    kind: int
    key_size: int
    value_size: int
    max_entries: int
    flags: int


class BpfProgram(NamedTuple):
    """One program's instructions, not yet linked to its maps and constants."""

    code: bytes
    # By the number that stands for it in the instructions, each map's name.
    maps: dict[int, str]


class Compiled(NamedTuple):
    """All that bcc has made of the source."""

    programs: dict[str, BpfProgram]
    maps: dict[str, MapShape]
    # Likewise by their numbers, the names of the constants that the loader must fill in.
    constants: list[str]


class Recipe:
    """One variant of the programs, for the processor that `uname -m` calls `machine`."""

    def __init__(self, machine: str, runtimes: Sequence[str], with_waits: bool) -> None:
        self._machine, self._source = machine, inputs.read_source(machine, runtimes)
        self._macros: dict[str, object] = {
            "WITH_WAITS": int(with_waits),
            "NANOSECONDS_PER_TICK": 10**9 // TICKS_PER_SECOND,
        }
        makers = [Path(__file__).with_name(name).read_text() for name in _MAKERS]
        self.key = _hash(self._source, self._macros, makers)

    @property
    def is_carried(self) -> bool:
        return (CARRIED_DIRECTORY / self.key).exists()

    def obtain(self) -> Compiled:
        if self.is_carried:
            return _decode((CARRIED_DIRECTORY / self.key).read_bytes())
        cache_key = _hash(self.key, os.getenv(inputs.INTERPRETER_VARIABLE))
        output = code_cache.read(cache_key)
        if output is None:
            code_cache.write(cache_key, output := self.compile())
        return _decode(output)

    def compile(self) -> bytes:
        """This needs the right to create BPF maps, since bcc does so as it compiles."""
        from tidprof.kernel.loading import bcc

        names = constants.names_in(self._source)
        macros = self._macros | {name: f"AT_LOAD({index})" for index, name in enumerate(names)}
        return json.dumps([names, bcc.compile_source(self._source, macros, self._machine)]).encode()


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _decode(output: bytes) -> Compiled:
    constant_names, replies = json.loads(output)
    compiled = Compiled({}, {}, constant_names)
    for reply in replies:
        names = {number: name for name, (number, *_) in reply["maps"].items()}
        compiled.maps.update({name: MapShape(*shape[1:]) for name, shape in reply["maps"].items()})
        for name, code in reply["programs"].items():
            compiled.programs[name] = BpfProgram(bytes.fromhex(code), names)
    return compiled
