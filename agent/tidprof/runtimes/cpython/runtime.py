"""CPython: read from its own structures, and named by its perf trampolines if it has them."""

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import CodeKind, Stack
from tidprof.runtimes.cpython import greenlets
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Invocation, Runtime, Situation

# These switch on its perf trampolines or its JIT.
_OPTIONS = (b"perf", b"perf_jit")
_VARIABLES = (b"PYTHONPERFSUPPORT=", b"PYTHON_PERF_JIT_SUPPORT=", b"PYTHON_JIT=")
# From 3.15 on, all that its JIT makes is published under these names (Python/jit.c).
_JIT_CODE = (b"py::jit:executor", b"py::jit:shim")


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

        build = identify(host.module)
        if not build.is_known:
            host.findings.note(
                f"CPython {build.version} is newer than tidprof knows. It is read by the offsets "
                "that it publishes, and its frames have no current lines."
            )
        return CPythonReader(host, build)

    def may_generate_code(self, invocation: Invocation) -> bool:
        has_option = any(word.removeprefix(b"-X") in _OPTIONS for word in invocation.arguments)
        return has_option or any(word.startswith(_VARIABLES) for word in invocation.environment)

    def split_name(self, raw: bytes) -> CodeName:
        if not raw.startswith(b"py::"):
            return CodeName(raw)
        if raw in _JIT_CODE:
            return CodeName(b"")  # the reader gives it to the function that it runs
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
            return "For its Python frames, use a Python that tidprof reads: 3.8 to 3.15."
        return "Start Python with -X perf_jit (3.13+) or -X perf (3.12) to name its functions."
