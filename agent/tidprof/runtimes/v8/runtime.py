"""V8, as in node, Deno and Chromium."""

import re
from typing import TYPE_CHECKING

from tidprof.profile.model import REGULAR_EXPRESSION, CodeKind
from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import CodeName, Runtime, Situation

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule

_TIERS = {b"~": "interpreted", b"^": "baseline", b"+": "maglev", b"*": "turbofan"}
_SCRIPT = re.compile(
    rb"(?:JS|LazyCompile|Function|Script|Eval|InterpretedFunction):o?([~^+*])'?"
    rb"((?:[gs]et )?.*?) (.*?)(?::(\d+))?(?::\d+)?",
    re.DOTALL,
)
_BUILTINS = b"v8_Default_embedded_blob_code_"
_WASM = re.compile(rb"(?:JS|Function):(.*)-\d+-(liftoff|turbofan)", re.DOTALL)
_PATTERN = re.compile(rb"RegExp(?::(.*)|\.[<>] src: '(.*)' flags: '(\w*)')", re.DOTALL)
_WRAPPER = re.compile(rb"(?:JS|Stub|Function):((?:js-to-wasm|wasm-to-js).*)", re.DOTALL)
_MAP_FLAGS = ("--perf-basic-prof", "--interpreted-frames-native-stack")


class V8(Runtime):
    """Recognises V8, starts its reader, and takes apart the names in its perf map."""

    name = "V8"
    bpf_header = "v8"
    file_names: tuple[str, ...] = ("node",)
    threaded_executables = file_names
    marker_symbols: tuple[bytes, ...] = (b"v8dbg_SmiTag", b"_ZN2v87Isolate10GetCurrentEv")

    def keeps_frame_pointer(self, situation: Situation) -> bool:
        return True

    def movable_code(self, module: "ElfModule") -> range:
        """Its builtins, which it wants near its generated code (src/heap/code-range.cc)."""
        start, size = module.address_of(_BUILTINS), module.address_of(_BUILTINS + b"size_")
        if start is None or size is None:
            return range(0)
        return range(start, start + int.from_bytes(module.elf.read_at(size, 4), "little"))

    def attach(self, host: Host) -> Reader | None:
        from tidprof.runtimes.v8.reader import V8Reader

        return V8Reader(host)

    def split_name(self, raw: bytes) -> CodeName:
        if match := _WRAPPER.fullmatch(raw):
            return CodeName(match[1], kind=CodeKind.NATIVE)
        if match := _WASM.fullmatch(raw):
            return CodeName(match[1], tier=match[2].decode())
        if match := _SCRIPT.fullmatch(raw):
            mark, function, file, line = match.groups()
            kind = CodeKind.INTERPRETED if mark == b"~" else CodeKind.JIT
            return CodeName(function or b"(anonymous)", file, int(line or 0), _TIERS[mark], kind)
        if match := _PATTERN.fullmatch(raw):
            source, flags = match[1] or match[2] or b"", match[3] or b""
            return CodeName(b"%s /%s/%s" % (REGULAR_EXPRESSION.encode(), source, flags))
        # Where the binary is stripped. These are the names that its symbols would have had.
        if raw.startswith(b"Builtin:"):
            return CodeName(raw.replace(b"Builtin:", b"Builtins_"), kind=CodeKind.NATIVE)
        if raw.startswith(b"BytecodeHandler:"):
            bytecode = raw.partition(b":")[2].replace(b".", b"")
            return CodeName(b"Builtins_%sHandler" % bytecode, kind=CodeKind.NATIVE)
        return CodeName(raw)

    def advice(self, situation: Situation) -> str:
        if not situation.sources:
            return f"{self._how_to_pass(_MAP_FLAGS, situation)} to name its JavaScript."
        if not situation.invocation.mentions(b"--interpreted-frames-native-stack"):
            return f"{self._how_to_pass(_MAP_FLAGS, situation)} to name functions not yet compiled."
        return ""

    def _how_to_pass(self, flags: tuple[str, ...], situation: Situation) -> str:
        is_node = situation.has_text(b"NODE_OPTIONS")
        return f"{'Start node with' if is_node else 'Give its V8 the flags'} {' '.join(flags)}"


class Deno(V8):
    """Recognises Deno.

    Its V8 publishes no layouts, and the file has no symbols.
    """

    name = "Deno"
    file_names = ("deno",)

    def recognises(self, module: "ElfModule") -> bool:
        return (
            module.address_of(b"node_module_register") is not None
            and module.address_of(b"v8dbg_SmiTag") is None
            and module.has_text(b"DENO_V8_FLAGS")
        )

    def attach(self, host: Host) -> None:
        return None

    def _how_to_pass(self, flags: tuple[str, ...], situation: Situation) -> str:
        return f"Start Deno with --v8-flags={','.join(flags)}"


class Chromium(V8):
    """Recognises Chromium, and the browsers that are built from it.

    Its V8 publishes no layouts, and compresses its pointers.
    """

    name = "Chromium"
    language = "JavaScript"
    file_names = ("chrom",)
    threaded_executables = ()
    marker_symbols = (b"ChromeMain",)

    def attach(self, host: Host) -> None:
        return None

    def _how_to_pass(self, flags: tuple[str, ...], situation: Situation) -> str:
        # A renderer in its sandbox cannot open a file.
        return f"Start Chromium with --no-sandbox --js-flags={','.join(flags)}"
