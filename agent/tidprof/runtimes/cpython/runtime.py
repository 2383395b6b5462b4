"""CPython: read from its own structures, and named by its perf trampolines if it has them."""

from collections.abc import Collection

from tidprof.profile.model import CodeKind
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Invocation, Runtime


class CPython(Runtime):
    name = "CPython"
    marker_symbols = (b"_PyRuntime",)

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.cpython.builds import identify
        from tidprof.runtimes.cpython.reader import CPythonReader

        return CPythonReader(host, identify(host.module))

    def split_name(self, raw: bytes) -> CodeName:
        if not raw.startswith(b"py::"):
            return CodeName(raw)
        function, _, file = raw[4:].partition(b":")
        return CodeName(function, file, kind=CodeKind.INTERPRETED)

    def advice(self, sources: Collection[str], invocation: Invocation) -> str:
        if sources:
            return ""
        return "Start Python with -X perf_jit (3.13+) or -X perf (3.12) to name its functions."
