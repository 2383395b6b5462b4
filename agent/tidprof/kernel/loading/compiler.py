"""Turns the BPF source into instructions for one kernel, or finds them in the cache."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tidprof.kernel.loading import code_cache
from tidprof.kernel.loading import inputs as sources
from tidprof.kernel.loading.btf import Btf
from tidprof.kernel.loading.features import check_features
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.process.procfs import TICKS_PER_SECOND
from tidprof.process.time_namespace import OFFSETS

# The code that decides what the cache holds.
_MAKERS = ("bcc.py", "bcc_child.py", "btf.py", "compiler.py", "features.py")


class MapShape(NamedTuple):
    """What it takes to create a BPF map."""

    kind: int
    key_size: int
    value_size: int
    max_entries: int
    flags: int


class BpfProgram(NamedTuple):
    """One program's instructions, not yet linked to its maps."""

    code: bytes
    # By the number that stands for it in the instructions, each map's name.
    maps: dict[int, str]


class Compiled(NamedTuple):
    """All that bcc has made of the source."""

    programs: dict[str, BpfProgram]
    maps: dict[str, MapShape]
    iterator_id: int


class Platform(NamedTuple):
    """What the instructions must fit: a kernel, and the processor that it runs on."""

    btf: bytes
    machine: str
    address_mask: int


def running_platform() -> Platform:
    return Platform(sources.read_btf(), os.uname().machine, ADDRESS_MASK)


def compile_programs(platform: Platform, runtimes: Sequence[str], with_waits: bool) -> Compiled:
    btf, source = platform.btf, sources.read_source(platform.machine, runtimes)
    constants = {
        "WITH_WAITS": int(with_waits),
        "NANOSECONDS_PER_TICK": 10**9 // TICKS_PER_SECOND,
        "ADDRESS_MASK": platform.address_mask,
        "MONOTONIC_OFFSET": OFFSETS.monotonic_ns,
        "BOOT_OFFSET": OFFSETS.boot_ns,
    }
    makers = [Path(__file__).with_name(name).read_text() for name in _MAKERS]
    key = hashlib.sha256(btf)
    key.update(repr((source, constants, makers, os.getenv(sources.INTERPRETER_VARIABLE))).encode())
    output = code_cache.read(key.hexdigest())
    if output is None:
        output = json.dumps(_compile(Btf(btf), source, constants, with_waits)).encode()
        code_cache.write(key.hexdigest(), output)
    iterator_id, replies = json.loads(output)
    compiled = Compiled({}, {}, iterator_id)
    for reply in replies:
        names = {number: name for name, (number, *_) in reply["maps"].items()}
        compiled.maps.update({name: MapShape(*shape[1:]) for name, shape in reply["maps"].items()})
        for name, code in reply["programs"].items():
            compiled.programs[name] = BpfProgram(bytes.fromhex(code), names)
    return compiled


def _compile(btf: Btf, source: str, constants: dict[str, int], with_waits: bool) -> tuple[int, Any]:
    from tidprof.kernel.loading import bcc

    iterator_id = check_features(btf, with_waits)
    return iterator_id, bcc.compile_source(source, constants | _layout_constants(btf, source))


def _layout_constants(btf: Btf, source: str) -> dict[str, int]:
    """Define each OFFSET_struct__member and SIZE_struct in the source that this kernel has."""
    members = set(re.findall(r"\bOFFSET_([a-z]\w*?)__(\w+)", source))
    sized = set(re.findall(r"\bSIZE_([a-z]\w*)", source))
    layouts = btf.layouts({name for name, _ in members} | sized)
    constants = {f"SIZE_{name}": layouts[name].size for name in sized & layouts.keys()}
    for name, member in members:
        if name in layouts and member in layouts[name].offsets:
            constants[f"OFFSET_{name}__{member}"] = layouts[name].offsets[member]
    return constants
