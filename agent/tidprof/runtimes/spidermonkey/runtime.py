"""SpiderMonkey: read from its own structures, and named by its jitdump if it has one."""

import os
import re
from typing import TYPE_CHECKING

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import Stack
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Runtime, Situation
from tidprof.runtimes.spidermonkey import jitdump

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule

_FILE_NAME = re.compile(rb"libmozjs|libxul|js\d*$")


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
        return jitdump.split_name(raw)

    def is_suspect(self, frames: MachineFrame) -> bool:
        return any(map(jitdump.is_unmarked_stub, frames))

    def amend(self, stack: Stack) -> Stack:
        return jitdump.with_each_call_once(stack)

    def advice(self, situation: Situation) -> str:
        if situation.sources:
            return ""
        if situation.has_text(b"PERF_SPEW_DIR"):
            return "Set IONPERF=func and PERF_SPEW_DIR to a directory, to name its JavaScript."
        return "This build of SpiderMonkey writes no jitdump, so its JavaScript has no names."
