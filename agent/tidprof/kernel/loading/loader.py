"""Gets the BPF programs and their maps into the kernel."""

import os
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.kernel import abi, syscall
from tidprof.kernel.loading import constants
from tidprof.kernel.loading.btf import Btf
from tidprof.kernel.loading.compiler import Compiled, Recipe
from tidprof.kernel.loading.features import check_features
from tidprof.kernel.loading.inputs import REPORT_IT, read_btf
from tidprof.kernel.syscall import ProgramType
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.process.time_namespace import OFFSETS

# The double instruction that loads 64 bits: opcode, registers, and the low and high half.
_WIDE_LOAD = struct.Struct("BB2xI4xI")
_INSTRUCTION_SIZE = 8
_LOAD_IMMEDIATE, _SOURCE_IS_MAP = 0x18, 1
_MAX_THREADS = 4


class Needs(NamedTuple):
    """What the programs must be able to do. The less that is, the sooner they are verified."""

    # The names of the headers in bpf/runtimes. A runtime's position is its kind.
    runtimes: Sequence[str]
    with_waits: bool = False
    max_patterns: int = abi.MAX_PATTERNS


def load(needs: Needs, map_sizes: dict[str, int]) -> dict[str, int]:
    """Return the descriptors of all programs and maps, by their names in the C source."""
    btf = Btf(read_btf())
    iterator_id = check_features(btf, needs.with_waits)
    compiled = Recipe(os.uname().machine, needs.runtimes, needs.with_waits).obtain()
    values = constants.read_from_btf(btf, compiled.constants) | {
        "LOADED_ADDRESS_MASK": ADDRESS_MASK,
        "LOADED_BOOT_OFFSET": OFFSETS.boot_ns,
        "LOADED_MONOTONIC_OFFSET": OFFSETS.monotonic_ns,
        "LOADED_PATTERN_ROOM": needs.max_patterns,
    }
    for name, size in map_sizes.items():
        compiled.maps[name] = compiled.maps[name]._replace(max_entries=size)
    descriptors: dict[str, int] = {}

    def load_one(name: str) -> None:
        code = link(compiled, name, descriptors, values)
        descriptors[name] = _load_program(name, code, iterator_id)

    name = ""
    try:
        for name, shape in compiled.maps.items():
            descriptors[name] = syscall.create_map(name, *shape)
        # Some kernels take most of a second to verify one program. The longest go first.
        names = sorted(compiled.programs, key=lambda each: -len(compiled.programs[each].code))
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_THREADS)) as pool:
            loads = {name: pool.submit(load_one, name) for name in names}
        for name in names:
            loads[name].result()
    except (OSError, TidprofError) as error:
        for descriptor in descriptors.values():
            os.close(descriptor)
        if isinstance(error, TidprofError):
            raise
        raise TidprofError(f"the kernel refused {name}: {error.strerror}. {REPORT_IT}") from None
    return descriptors


def _load_program(name: str, code: bytes, iterator_id: int) -> int:
    """A program's name tells its type."""
    if name.startswith("sweep"):
        flags = syscall.SLEEPABLE if name == "sweep_waits" else 0
        return syscall.load_program(name, ProgramType.TRACING, code, iterator_id, flags)
    kind = ProgramType.PERF_EVENT if name.startswith("on_timer") else ProgramType.RAW_TRACEPOINT
    return syscall.load_program(name, kind, code, 0, 0)


def link(compiled: Compiled, name: str, maps: dict[str, int], values: dict[str, int]) -> bytes:
    """One program's instructions, with its maps' descriptors and its constants in their places."""
    code, map_names = compiled.programs[name]
    linked = bytearray(code)
    for at in range(0, len(code), _INSTRUCTION_SIZE):
        if code[at] != _LOAD_IMMEDIATE:
            continue
        opcode, registers, low, high = _WIDE_LOAD.unpack_from(code, at)
        if registers >> 4 == _SOURCE_IS_MAP:
            low = maps[map_names[low]]
        elif high == abi.LOAD_MARK:
            high, low = divmod(_value_of(compiled.constants[low], values) % 2**64, 2**32)
        _WIDE_LOAD.pack_into(linked, at, opcode, registers, low, high)
    return bytes(linked)


def _value_of(name: str, values: dict[str, int]) -> int:
    if name not in values:
        raise TidprofError(
            f"this kernel has no {constants.as_in_c(name)}, which tidprof reads. It needs Linux "
            "5.15 or later, built with CONFIG_CGROUPS=y; if this is one, please report its version."
        )
    return values[name]
