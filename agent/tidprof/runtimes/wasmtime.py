"""Wasmtime, through its C interface. A Rust program that embeds it has no marker to find."""

import re

from tidprof.runtimes.runtime import CodeName, Runtime, Situation

_INDEXES = re.compile(rb"\Awasm\[\d+\]::function\[\d+\]::")


class Wasmtime(Runtime):
    """Recognises Wasmtime, and takes apart the names in its maps."""

    name = "Wasmtime"
    marker_symbols = (b"wasmtime_store_new",)

    def split_name(self, raw: bytes) -> CodeName:
        # The GDB JIT interface has the long form of the names in the perf map and the jitdump.
        return CodeName(_INDEXES.sub(b"", raw))

    def advice(self, situation: Situation) -> str:
        if situation.sources:
            return ""
        return "Set Wasmtime's profiler to perfmap (--profile=perfmap) to name its functions."
