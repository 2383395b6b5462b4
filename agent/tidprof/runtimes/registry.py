"""The runtimes that tidprof knows. A new one is one module, and one entry here."""

from tidprof.elf.module import ElfModule
from tidprof.runtimes.cpython.runtime import CPython
from tidprof.runtimes.dotnet import DotNet
from tidprof.runtimes.erlang import Erlang
from tidprof.runtimes.hotspot.runtime import HotSpot
from tidprof.runtimes.runtime import Runtime
from tidprof.runtimes.v8.runtime import V8
from tidprof.runtimes.wasmtime import Wasmtime

UNKNOWN = Runtime()
_KNOWN = (V8(), HotSpot(), DotNet(), Erlang(), Wasmtime(), CPython())


def runtime_of(module: ElfModule) -> Runtime | None:
    for runtime in _KNOWN:
        if any(module.address_of(name) is not None for name in runtime.marker_symbols):
            return runtime
    return None
