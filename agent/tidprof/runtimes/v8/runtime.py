"""V8, as in node."""

import re
from collections.abc import Collection

from tidprof.profile.model import CodeKind
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Invocation, Runtime

_TIERS = {b"~": "interpreted", b"^": "baseline", b"+": "maglev", b"*": "turbofan"}
_SCRIPT = re.compile(
    rb"(?:JS|LazyCompile|Function|Script|Eval|InterpretedFunction):o?([~^+*])'?"
    rb"((?:[gs]et )?.*?) (.*?)(?::(\d+))?(?::\d+)?",
    re.DOTALL,
)
_WASM = re.compile(rb"JS:(.*)-\d+-(liftoff|turbofan)", re.DOTALL)


class V8(Runtime):
    name = "V8"
    marker_symbols = (b"v8dbg_SmiTag", b"_ZN2v87Isolate10GetCurrentEv")

    def keeps_frame_pointer(self, invocation: Invocation) -> bool:
        return True

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.v8.reader import V8Reader

        return V8Reader(host)

    def split_name(self, raw: bytes) -> CodeName:
        if match := _WASM.fullmatch(raw):
            return CodeName(match[1], tier=match[2].decode())
        if match := _SCRIPT.fullmatch(raw):
            mark, function, file, line = match.groups()
            kind = CodeKind.INTERPRETED if mark == b"~" else CodeKind.JIT
            return CodeName(function or b"(anonymous)", file, int(line or 0), _TIERS[mark], kind)
        # Where the binary is stripped. These are the names that its symbols would have had.
        if raw.startswith(b"Builtin:"):
            return CodeName(raw.replace(b"Builtin:", b"Builtins_"), kind=CodeKind.NATIVE)
        if raw.startswith(b"BytecodeHandler:"):
            bytecode = raw.partition(b":")[2].replace(b".", b"")
            return CodeName(b"Builtins_%sHandler" % bytecode, kind=CodeKind.NATIVE)
        return CodeName(raw)

    def advice(self, sources: Collection[str], invocation: Invocation) -> str:
        if not sources:
            return (
                "Start node with --perf-basic-prof --interpreted-frames-native-stack to name its "
                "JavaScript."
            )
        if not invocation.mentions(b"--interpreted-frames-native-stack"):
            return "Add --interpreted-frames-native-stack to name functions not yet compiled."
        return ""
