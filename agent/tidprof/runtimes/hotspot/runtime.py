"""HotSpot, the JVM of OpenJDK."""

import re

from tidprof.profile.model import CodeKind
from tidprof.runtimes.hotspot.spelling import stable_name
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Invocation, Runtime, Situation

_METHOD = re.compile(rb"\S+ (\S+\(.*\))", re.DOTALL)
_FRAME_POINTER_FLAG = "-XX:+PreserveFramePointer"


class HotSpot(Runtime):
    """Recognises HotSpot, and starts its reader."""

    name = "HotSpot"
    bpf_header = "hotspot"
    must_be_read_first = True
    file_names, threaded_executables = ("jvm",), ("java",)
    marker_symbols = (b"gHotSpotVMStructs",)

    def keeps_frame_pointer(self, situation: Situation) -> bool:
        return situation.invocation.mentions(_FRAME_POINTER_FLAG.encode())

    def can_be_inferred(self, invocation: Invocation) -> bool:
        # Adapters move the stack pointer between frames, which no frame's own code shows.
        return False

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.hotspot.reader import HotSpotReader

        return HotSpotReader(host)

    def split_name(self, raw: bytes) -> CodeName:
        if raw == b"Interpreter":
            return CodeName(raw, kind=CodeKind.INTERPRETED)
        method = _METHOD.fullmatch(raw)
        return CodeName(stable_name(method[1]) if method else raw)

    def advice(self, situation: Situation) -> str:
        advice = []
        if not self.keeps_frame_pointer(situation):
            advice.append(f"Start the JVM with {_FRAME_POINTER_FLAG} for whole stacks.")
        if not situation.sources and situation.has_text(b"Compiler.perfmap"):
            advice.append("Run 'jcmd PID Compiler.perfmap' once it is warm to name its methods.")
        elif not situation.sources:
            advice.append("For names, use JDK 17 or later, or an agent that writes a perf map.")
        return " ".join(advice)
