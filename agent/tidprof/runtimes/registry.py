"""The runtimes that tidprof knows. A new one is one folder, and one entry here.

Loading the BPF programs starts from this list, so it must import nothing slow, such as numpy.
"""

from typing import TYPE_CHECKING

from tidprof.runtimes.cpython.runtime import CPython
from tidprof.runtimes.dotnet import DotNet
from tidprof.runtimes.erlang import Erlang
from tidprof.runtimes.hotspot.runtime import HotSpot
from tidprof.runtimes.php.runtime import Php
from tidprof.runtimes.ruby.runtime import Ruby
from tidprof.runtimes.runtime import Runtime
from tidprof.runtimes.spidermonkey.runtime import SpiderMonkey
from tidprof.runtimes.unread import Bun, Perl
from tidprof.runtimes.v8.runtime import V8, Chromium, Deno
from tidprof.runtimes.wasmtime import Wasmtime

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule

UNKNOWN = Runtime()
# The first that recognises a module counts, so those that look like V8 come before it.
_KNOWN = (
    *(Bun(), Deno(), Chromium(), V8()),
    *(HotSpot(), DotNet(), Erlang(), Wasmtime(), CPython(), Ruby(), Php(), Perl()),
    SpiderMonkey(),
)
# The headers in bpf/runtimes that are compiled in.
BPF_HEADERS = tuple(dict.fromkeys(each.bpf_header for each in _KNOWN if each.bpf_header))
FILE_NAMES = tuple(name for each in _KNOWN for name in each.file_names)
THREADED_EXECUTABLES = tuple(name for each in _KNOWN for name in each.threaded_executables)


def runtime_of(module: "ElfModule") -> Runtime | None:
    return next((runtime for runtime in _KNOWN if runtime.recognises(module)), None)
