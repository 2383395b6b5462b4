"""The bpf(2) commands that tidprof uses."""

import ctypes
import os
import platform
import struct
from enum import IntEnum

from tidprof.errors import TidprofError

_libc = ctypes.CDLL(None, use_errno=True)
NUMBERS_BY_MACHINE = {
    "x86_64": {"bpf": 321, "perf_event_open": 298},
    "aarch64": {"bpf": 280, "perf_event_open": 241},
}
_NUMBERS = NUMBERS_BY_MACHINE.get(platform.machine(), {})
_ATTACH_TRACE_ITER = 28
SLEEPABLE = 1 << 4
# The kernel keeps the end of a longer log, or before Linux 6.4 the start.
_LOG_SIZE = 16 << 20


class Command(IntEnum):
    """enum bpf_cmd, in include/uapi/linux/bpf.h."""

    MAP_CREATE = 0
    MAP_LOOKUP = 1
    MAP_UPDATE = 2
    MAP_DELETE = 3
    MAP_NEXT_KEY = 4
    PROGRAM_LOAD = 5
    PROGRAM_RUN = 10
    RAW_TRACEPOINT_OPEN = 17
    LINK_CREATE = 28
    ITERATOR_CREATE = 33


class ProgramType(IntEnum):
    """enum bpf_prog_type, in the same header."""

    PERF_EVENT = 7
    RAW_TRACEPOINT = 17
    TRACING = 26


def syscall(name: str, *arguments: object) -> int:
    result: int = _libc.syscall(_NUMBERS[name], *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def bpf(command: Command, attributes: bytes) -> int:
    # A copy, because some commands write their results back.
    buffer = ctypes.create_string_buffer(attributes, 128)
    return syscall("bpf", int(command), buffer, 128)


def address_of(data: bytes) -> int:
    """The caller keeps `data` alive for as long as the address is in use."""
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def create_map(name: str, kind: int, key_size: int, value_size: int, size: int, flags: int) -> int:
    shape = kind, key_size, value_size, size, flags
    return bpf(Command.MAP_CREATE, struct.pack("5I8x16s", *shape, name.encode()[:15]))


def load_program(name: str, kind: int, code: bytes, iterator_id: int, flags: int) -> int:
    """Raises OSError. If the verifier refused the program, the text holds its last words."""
    licence = b"Dual MIT/GPL"

    def attempt(log_level: int, log_size: int, log_address: int) -> int:
        attributes = struct.pack(
            "IIQQIIQ4xI16s4xI36xI",
            *(kind, len(code) // 8, address_of(code), address_of(licence)),
            *(log_level, log_size, log_address, flags, name.encode()[:15]),
            *(_ATTACH_TRACE_ITER if iterator_id else 0, iterator_id),
        )
        return bpf(Command.PROGRAM_LOAD, attributes)

    try:
        return attempt(0, 0, 0)
    except OSError as refusal:
        log = ctypes.create_string_buffer(_LOG_SIZE)
        try:
            return attempt(1, _LOG_SIZE, ctypes.addressof(log))
        except OSError:
            last_words = " / ".join(log.value.decode(errors="replace").splitlines()[-3:])
            raise OSError(refusal.errno, last_words or refusal.strerror) from None


def attach_raw_tracepoint(tracepoint: str, program: int) -> int:
    name = tracepoint.encode()
    try:
        return bpf(Command.RAW_TRACEPOINT_OPEN, struct.pack("QI", address_of(name), program))
    except OSError as error:
        raise TidprofError(
            f"cannot attach to the tracepoint {tracepoint}: {error.strerror}. "
            "Boot a kernel built with CONFIG_BPF_EVENTS=y."
        ) from None


def run_program(program: int, argument: int) -> None:
    """Run a raw-tracepoint program once, in the calling thread."""
    context = struct.pack("Q", argument)
    bpf(Command.PROGRAM_RUN, struct.pack("I36xI4xQ", program, len(context), address_of(context)))


def link_iterator(program: int) -> int:
    return bpf(Command.LINK_CREATE, struct.pack("III", program, 0, _ATTACH_TRACE_ITER))


def read_iterator(link: int) -> bytes:
    with open(bpf(Command.ITERATOR_CREATE, struct.pack("I", link)), "rb", buffering=0) as file:
        parts = []
        # None is no end: a long run of tasks gave no output, or the program wants one again.
        while (part := file.read(1 << 16)) != b"":
            parts.append(part or b"")
        return b"".join(parts)
