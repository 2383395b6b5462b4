"""Tells which Ruby a file is, and where that release keeps things. It publishes no offsets."""

import ctypes
import functools
import struct
from typing import NamedTuple

from tidprof.elf.module import ElfModule
from tidprof.runtimes.reader import UnsupportedRuntimeError
from tidprof.runtimes.scripts.layout import JIT_SEARCH_WORDS, JitRegion, StateShape

_OFFSETS = (
    *("frame_size", "string_embedded", "singleton_flag"),
    *("class_name", "class_attached", "class_variables"),
)
# rb_execution_context_t's thread, and its newest tag, which a call of the interpreter has on the
# stack. Another fibre's stack is further away than this.
CONTEXT_THREAD, _CONTEXT_TAG, _TAG_REACH_KB = 48, 24, 192


class Release(NamedTuple):
    """Offsets, named after the struct and its member. Those that a release lacks are 0."""

    # vm_core.h. A thread's name has moved within a release, and is looked for around here.
    thread_name: int
    thread_context: int = 48
    thread_native: int = 40
    # thread_pthread.h. In 3.1, this is of the thread itself.
    native_tid: int = 24
    frame_size: int = 56
    body_line_table: int = 112
    # In 3.1 that is an Integer, with its tag.
    first_line_shift: int = 0
    # include/ruby/internal/core/rstring.h and fl_type.h
    string_embedded: int = 24
    singleton_flag: int = 1 << 12
    # internal/class.h
    class_name: int = 152
    class_attached: int = 128
    class_variables: int = 0


_BEFORE_3_3 = functools.partial(Release, frame_size=64, class_name=0, class_attached=0)
_RELEASES = {
    (3, 1): _BEFORE_3_3(352, thread_context=40, thread_native=0, native_tid=88)._replace(
        body_line_table=120, first_line_shift=1, string_embedded=16, class_variables=24
    ),
    (3, 2): _BEFORE_3_3(304, native_tid=16, class_variables=32),
    (3, 3): Release(432),
    (3, 4): Release(448, singleton_flag=1 << 13),
    (4, 0): Release(448, singleton_flag=1 << 13, class_attached=136),
}


class Layout(ctypes.Structure):
    """`struct ruby_layout`: the offsets that BPF goes by. A test compares the two."""

    _fields_ = (
        ("names_round", ctypes.c_uint64),
        ("jit", JitRegion),
        ("context", StateShape),
        *((name, ctypes.c_uint16) for name in _OFFSETS),
    )


def identify(module: ElfModule) -> tuple[str, Release]:
    """Its version, and its offsets."""

    def constant(name: bytes, size: int) -> bytes:
        return module.elf.read_at(module.address_of(name) or 0, size).ljust(size, b"\0")

    major, minor = struct.unpack("<ii", constant(b"ruby_api_version", 8))
    version = constant(b"ruby_version", 16).partition(b"\0")[0].decode("ascii", "replace")
    if not version.replace(".", "").isdigit():
        version = f"{major}.{minor}"
    if not module.elf.is_64bit:
        raise UnsupportedRuntimeError(f"{version} is a 32-bit build")
    if (major, minor) not in _RELEASES:
        raise UnsupportedRuntimeError(f"{version} publishes no offsets, and is not 3.1 to 4.0")
    return version, _RELEASES[major, minor]


def layout_for(release: Release, module: ElfModule, bias: int) -> Layout:
    code = module.elf.code_extent
    return Layout(
        jit=JitRegion(0, 0, bias + code.start, len(code), words=JIT_SEARCH_WORDS, sp_offset=8),
        context=StateShape(CONTEXT_THREAD, release.thread_context, _CONTEXT_TAG, _TAG_REACH_KB),
        **{name: getattr(release, name) for name in _OFFSETS},
    )
