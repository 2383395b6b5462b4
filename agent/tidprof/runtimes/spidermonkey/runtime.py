"""Recognises SpiderMonkey, and takes apart the names in its jitdump."""

import os
import re
from typing import TYPE_CHECKING

from tidprof.profile.model import INTERPRETED_TIER, CodeKind
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Runtime, Situation

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule

ANONYMOUS, TOP_LEVEL = "(anonymous)", "(script)"
BASELINE_INTERPRETER_TIER, INLINE_CACHE_TIER = "baseline interpreter", "inline cache"

_FILE_NAME = re.compile(rb"libmozjs|libxul|js\d*$")
# These forms are from jit/PerfSpewer.cpp, jit/InterpreterEntryTrampoline.cpp and wasm/WasmCode.cpp.
_TIERS = {
    b"Interpreter": INTERPRETED_TIER,
    b"BaselineInterpreter": BASELINE_INTERPRETER_TIER,
    b"Baseline": "baseline",
    b"Ion": "ion",
    b"IonIC": INLINE_CACHE_TIER,
}
_SCRIPT = re.compile(
    rb"(?s)(?:(Interpreter|BaselineInterpreter|Baseline|Ion): |(IonIC): \S+ : )"
    rb"(.*?) \((.*):(\d+):\d+\)"
)
_WASM = re.compile(rb"(?s)Wasm: (.*): Function (.*?)(?: \[(baseline|optimized)\])? \(WASM:\d+\)")
_STUB = re.compile(rb"(BaselineIC|BaselineICFallback|BlinterpOp|VMWrapper|\w*Trampoline): ")


class SpiderMonkey(Runtime):
    """Recognises SpiderMonkey, and starts its reader."""

    name, language = "SpiderMonkey", "JavaScript"
    bpf_header = "spidermonkey"
    copies_frames = True
    file_names = ("mozjs", "xul", r"js\d*$")

    def recognises(self, module: "ElfModule") -> bool:
        """Its shell and Firefox export nothing of it, and searching every file would be slow."""
        from tidprof.runtimes.spidermonkey.releases import major_of

        is_likely = _FILE_NAME.match(os.path.basename(module.path)) or module.address_of(
            b"_Z17JS_DestroyContextP9JSContext"
        )
        return bool(is_likely and major_of(module))

    def keeps_frame_pointer(self, situation: Situation) -> bool:
        from tidprof.runtimes.spidermonkey.releases import FIRST_WITH_FRAME_POINTERS, major_of

        return bool(situation.module and major_of(situation.module) >= FIRST_WITH_FRAME_POINTERS)

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.spidermonkey.reader import SpiderMonkeyReader

        return SpiderMonkeyReader(host)

    def split_name(self, raw: bytes) -> CodeName:
        if match := _SCRIPT.fullmatch(raw):
            tier, function = _TIERS[match[1] or match[2]], match[3]
            kind = CodeKind.INTERPRETED if tier == INTERPRETED_TIER else CodeKind.JIT
            function = ANONYMOUS.encode() if function == b"*" else function
            return CodeName(function, match[4], int(match[5]), tier, kind)
        if match := _WASM.fullmatch(raw):
            return CodeName(match[2], match[1], 0, "baseline" if match[3] == b"baseline" else "ion")
        return CodeName(raw, kind=CodeKind.NATIVE) if _STUB.match(raw) else CodeName(raw)

    def advice(self, situation: Situation) -> str:
        if situation.sources:
            return ""
        if situation.has_text(b"PERF_SPEW_DIR"):
            return "Set IONPERF=func and PERF_SPEW_DIR to a directory, to name its JavaScript."
        return "This build of SpiderMonkey writes no jitdump, so its JavaScript has no names."
