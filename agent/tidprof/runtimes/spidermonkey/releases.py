"""Tells which SpiderMonkey a file is, and where that release keeps things.

It publishes no offsets, and these are those of release builds for 64-bit Linux.
"""

import functools
import re
from typing import NamedTuple

from tidprof.elf.file import EM_AARCH64, EM_X86_64
from tidprof.elf.module import ElfModule
from tidprof.runtimes.reader import UnsupportedRuntimeError
from tidprof.runtimes.scripts.layout import StateShape
from tidprof.runtimes.spidermonkey import layout

# JS_GetImplementationVersion, in jsapi.cpp.
VERSION_PREFIX = b"JavaScript-C"
# From here on, all generated code has a frame-pointer frame by the time it calls.
FIRST_WITH_FRAME_POINTERS = 115

Steps = tuple[int, ...]


class Release(NamedTuple):
    """Offsets, named after the struct and its member. Paths lead on from a wasm module's Code."""

    major: int
    # vm/JSContext.h
    context_activation: int
    # wasm/WasmInstance.h
    instance_code: int
    # wasm/WasmCode.h, and from 130 on wasm/WasmMetadata.h
    names: Steps
    name_bytes: Steps = (512, 264, 8)
    file: Steps = (504, 16, 8)
    module_kind: Steps = (504, 8)
    code_blocks: int = 488
    # wasm/AsmJS.cpp
    asm_js_names: Steps = (520, 104)
    asm_js_file: Steps = (520, 168, 104, 0)
    # wasm/WasmCodegenTypes.h
    range_size: int = 28
    # vm/Activation.h
    activation_kind: int = 108
    activation_size: int = 112
    # vm/JSScript.h
    source_object_source: int = 24
    source_file: int = 104
    # js/public/shadow/String.h
    string_latin1_shift: int = 10
    # jit/JitScript.h
    jit_script_baseline: int = 40
    # jit/IonScript.h. It is needed only where frames are linked by their sizes.
    ion_frame_size: int = 0

    @property
    def name_count(self) -> Steps:
        return (*self.names[:-1], self.names[-1] + 8)

    @property
    def range_kind(self) -> int:
        return self.range_size - 4


_WITH_TIERS = functools.partial(
    Release,
    names=(32, 256),
    name_bytes=(32, 232, 8),
    file=(32, 216),
    module_kind=(32, 16),
    code_blocks=0,
    asm_js_file=(32, 216),
)
_WITH_SMALL_ACTIVATIONS = functools.partial(
    Release, activation_kind=65, activation_size=72, source_object_source=32
)
_ALL = (
    _WITH_TIERS(102, 304, 136, asm_js_names=(32, 432))._replace(
        source_file=112, string_latin1_shift=9, jit_script_baseline=112, ion_frame_size=92
    ),
    _WITH_TIERS(128, 248, 168, asm_js_names=(32, 440), range_size=32),
    Release(140, 256, 176, (504, 424)),
    _WITH_SMALL_ACTIVATIONS(153, 248, 192, (504, 432)),
    # This has no asm.js. A path of no steps gives the Code's own address, which is no kind.
    _WITH_SMALL_ACTIVATIONS(
        157, 240, 192, (504, 368), file=(504, 8, 8), module_kind=(), activation_kind=66
    ),
)
_RELEASES = {release.major: release for release in _ALL}
# There, a pthread_mutex_t has 8 bytes more. A ScriptSource has one. From 130 on, so does a
# CodeTailMetadata, and a Code has two.
_ON_ARM64 = {
    128: _RELEASES[128]._replace(source_file=112),
    153: _RELEASES[153]._replace(
        source_file=112,
        names=(520, 432),
        name_bytes=(528, 272, 8),
        file=(520, 16, 8),
        module_kind=(520, 8),
        code_blocks=504,
        asm_js_names=(536, 104),
        asm_js_file=(536, 168, 112, 0),
    ),
}


def version_of(module: ElfModule) -> str:
    """Such as "128.14.0", or nothing."""
    found = re.match(rb"\d+\.[\w.]+", module.text_after(VERSION_PREFIX))
    return found[0].decode() if found else ""


def major_of(module: ElfModule) -> int:
    return int(version_of(module).partition(".")[0] or 0)


def identify(module: ElfModule) -> Release:
    release, version = _RELEASES.get(major_of(module)), version_of(module)
    if release is None:
        *others, last = _RELEASES
        known = f"{', '.join(map(str, others))} or {last}"
        raise UnsupportedRuntimeError(f"{version} publishes no offsets, and is not {known}")
    if module.elf.machine == EM_X86_64:
        return release
    if module.elf.machine == EM_AARCH64 and release.major in _ON_ARM64:
        return _ON_ARM64[release.major]
    raise UnsupportedRuntimeError(f"{version} is read on x86-64 only")


def layout_for(release: Release, module: ElfModule, bias: int) -> layout.Layout:
    code = module.elf.code_extent
    return layout.Layout(
        module_start=bias + code.start,
        module_size=len(code),
        # The newest Activation is on the stack, and starts with a pointer to its JSContext.
        context=StateShape(link=release.context_activation, anchor=release.context_activation),
        **{name: getattr(release, name) for name in layout.OFFSETS},
        **{name: _path(getattr(release, name)) for name in layout.PATHS},
    )


def _path(steps: Steps) -> layout.Path:
    return layout.Path((*steps, *[layout.PATH_END] * (layout.PATH_STEPS - len(steps))))
