"""Tells which PHP a file is, and where that release keeps things. It publishes no offsets."""

import ctypes
import re
from typing import NamedTuple

from tidprof.arch import native
from tidprof.elf.module import ElfModule
from tidprof.elf.rules import Saved
from tidprof.runtimes.reader import UnsupportedRuntimeError
from tidprof.runtimes.scripts.layout import JitRegion

_OFFSETS = (
    *("function_instruction_count", "function_instructions"),
    *("function_file", "function_handler"),
)
# A stub of the JIT's may have been called, and have aligned the stack.
_WORDS_PUSHED = 2


class Release(NamedTuple):
    """Offsets, named after the struct and its member. They are the same in every patch release."""

    # Zend/zend_globals.h
    globals_current_frame: int = 488
    # Zend/zend_compile.h
    function_instruction_count: int = 96
    function_instructions: int = 104
    function_file: int = 168
    function_handler: int = 88


_RELEASES = {
    "8.2": Release(488, 80, 88, 152, 72),
    "8.3": Release(488, 76, 80, 144, 72),
    "8.4": Release(),
    "8.5": Release(512),
}


class Layout(ctypes.Structure):
    """`struct php_layout`: the offsets that BPF goes by. A test compares the two."""

    _fields_ = (
        ("names_round", ctypes.c_uint64),
        ("jit", JitRegion),
        *((name, ctypes.c_uint64) for name in ("current_frame", "loop_start", "loop_size")),
        *((name, ctypes.c_uint16) for name in _OFFSETS),
    )


def identify(module: ElfModule) -> tuple[str, Release]:
    """Its version, and its offsets."""
    # SAPI_PHP_VERSION_HEADER, in main/SAPI.h.
    found = re.match(rb"(\d+\.\d+)\.[-\w]+", module.text_after(b"X-Powered-By: PHP/"))
    if found is None:
        raise UnsupportedRuntimeError("does not tell its version")
    version, release = found[0].decode(), _RELEASES.get(found[1].decode())
    if release is None:
        raise UnsupportedRuntimeError(f"{version} publishes no offsets, and is not 8.2 to 8.5")
    if not module.elf.is_64bit:
        raise UnsupportedRuntimeError(f"{version} is a 32-bit build")
    if module.address_of(b"executor_globals") is None:
        raise UnsupportedRuntimeError(f"{version} was built with thread safety")
    return version, release


def layout_for(release: Release, module: ElfModule, bias: int, loop: range) -> Layout:
    """`loop` is execute_ex, in the file."""
    globals_at = module.address_of(b"executor_globals") or 0
    return Layout(
        jit=_jit_region(module, bias, loop),
        current_frame=bias + globals_at + release.globals_current_frame,
        loop_start=bias + loop.start,
        loop_size=len(loop),
        **{name: getattr(release, name) for name in _OFFSETS},
    )


def _jit_region(module: ElfModule, bias: int, loop: range) -> JitRegion:
    """The loop jumps to generated code, which so runs in its frame (ext/opcache/jit).

    That holds for the "hybrid" interpreter, which GCC builds. In no other is the loop this large.
    """
    rows = module.frames.rows_between(loop.start, loop.stop) if len(loop) > 4096 else []
    if not rows:
        return JitRegion()
    cfa, registers, return_register, *_ = max(rows, key=lambda row: row.end - row.start).rule
    saved = {each.register: each.operand for each in registers if each.how is Saved.AT_OFFSET}
    if return_register not in saved or cfa.register not in (native.SP, native.FP):
        return JitRegion()
    code, is_from_fp, returns = (
        module.elf.code_extent,
        cfa.register == native.FP,
        saved[return_register],
    )
    slot = cfa.offset + returns
    if native.LINK is not None and saved.get(native.FP) == returns - 8:
        # On arm64 the code moves the stack pointer, and leaves the loop's frame record alone.
        is_from_fp, slot = True, 8
    return JitRegion(
        callers_start=bias + code.start,
        callers_size=len(code),
        return_slot=slot,
        is_from_fp=is_from_fp,
        words=1 if is_from_fp or native.LINK is not None else 1 + _WORDS_PUSHED,
        sp_offset=-returns,
        fp_offset=saved.get(native.FP, returns) - returns,
    )
