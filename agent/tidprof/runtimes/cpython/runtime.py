"""CPython: read from its own structures, and named by its perf trampolines if it has them."""

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import CodeKind, Stack
from tidprof.runtimes.cpython import greenlets
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Runtime, Situation


class CPython(Runtime):
    """Recognises CPython, and starts its reader."""

    name = "CPython"
    bpf_header = "cpython"
    file_names, threaded_executables = ("python",), ("python", "uwsgi")
    language = "Python"
    marker_symbols = (b"_PyRuntime",)
    interpreter_loops = ("_PyEval_EvalFrameDefault",)

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.cpython.builds import identify
        from tidprof.runtimes.cpython.reader import CPythonReader

        return CPythonReader(host, identify(host.module))

    def split_name(self, raw: bytes) -> CodeName:
        if not raw.startswith(b"py::"):
            return CodeName(raw)
        function, _, file = raw[4:].partition(b":")
        return CodeName(function, file, kind=CodeKind.INTERPRETED)

    def is_suspect(self, frames: MachineFrame) -> bool:
        return any(map(greenlets.is_of_greenlet, frames))

    def amend(self, stack: Stack) -> Stack:
        return greenlets.from_entry(stack)

    def advice(self, situation: Situation) -> str:
        if situation.sources:
            return ""
        if not situation.has_text(b"PYTHONPERFSUPPORT"):
            return "For its Python frames, use a Python that tidprof reads: 3.10 to 3.14."
        return "Start Python with -X perf_jit (3.13+) or -X perf (3.12) to name its functions."
