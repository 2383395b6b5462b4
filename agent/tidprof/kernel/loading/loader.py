"""Gets the BPF programs and their maps into the kernel."""

import os
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.kernel import abi, syscall
from tidprof.kernel.loading.compiler import compile_programs, running_platform
from tidprof.kernel.loading.inputs import REPORT_IT
from tidprof.kernel.syscall import ProgramType

_INSTRUCTION = struct.Struct("BBhi")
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
    compiled = compile_programs(running_platform(), needs.runtimes, needs.with_waits)
    for name, size in map_sizes.items():
        compiled.maps[name] = compiled.maps[name]._replace(max_entries=size)
    descriptors: dict[str, int] = {}

    def load_one(name: str) -> None:
        program = compiled.programs[name]
        maps = {number: descriptors[each] for number, each in program.maps.items()}
        code = _link(program.code, maps).replace(
            _wide_operand(abi.PATTERN_ROOM_MARK), _wide_operand(needs.max_patterns)
        )
        descriptors[name] = _load_program(name, code, compiled.iterator_id)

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
    except OSError as error:
        for descriptor in descriptors.values():
            os.close(descriptor)
        raise TidprofError(f"the kernel refused {name}: {error.strerror}. {REPORT_IT}") from None
    return descriptors


def _load_program(name: str, code: bytes, iterator_id: int) -> int:
    """A program's name tells its type."""
    if name.startswith("sweep"):
        flags = syscall.SLEEPABLE if name == "sweep_waits" else 0
        return syscall.load_program(name, ProgramType.TRACING, code, iterator_id, flags)
    kind = ProgramType.PERF_EVENT if name.startswith("on_timer") else ProgramType.RAW_TRACEPOINT
    return syscall.load_program(name, kind, code, 0, 0)


def _wide_operand(value: int) -> bytes:
    """A 64-bit constant as it lies in the two instructions that load it."""
    return struct.pack("I4xI", value & 0xFFFFFFFF, value >> 32)


def _link(code: bytes, maps: dict[int, int]) -> bytes:
    linked = bytearray(code)
    for index, (opcode, registers, offset, value) in enumerate(_INSTRUCTION.iter_unpack(code)):
        if opcode == _LOAD_IMMEDIATE and registers >> 4 == _SOURCE_IS_MAP:
            position = index * _INSTRUCTION.size
            _INSTRUCTION.pack_into(linked, position, opcode, registers, offset, maps[value])
    return bytes(linked)
