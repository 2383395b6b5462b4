"""The one interface behind which runtimes differ."""

from collections.abc import Collection
from typing import NamedTuple

from tidprof.profile.model import CodeKind, Stack
from tidprof.runtimes.reader import Host, Reader


class CodeName(NamedTuple):
    """A runtime's name for a piece of code, taken apart."""

    function: bytes
    file: bytes = b""
    line: int = 0
    tier: str = ""
    kind: CodeKind = CodeKind.JIT


class Invocation(NamedTuple):
    """How a process was started."""

    arguments: list[bytes]
    environment: list[bytes]

    def mentions(self, text: bytes) -> bool:
        return any(text in word for word in (*self.arguments, *self.environment))


class Runtime:
    """By itself, this stands for a JIT that nothing is known about."""

    name = "unknown"
    # A module that defines any of these symbols is this runtime.
    marker_symbols: tuple[bytes, ...] = ()
    # Generated code runs on stacks of the runtime's own, each of which is a whole in itself.
    has_own_stacks = False
    # What it registers through the GDB JIT interface is ELF, not a format for a plug-in.
    registers_elf = True

    def keeps_frame_pointer(self, invocation: Invocation) -> bool:
        """Whether all generated code has a frame-pointer frame by the time it calls.

        Such code is walked in the kernel, and its own unwind records are not used.
        """
        return False

    def can_be_inferred(self, invocation: Invocation) -> bool:
        """Whether a frame with no rule may be found from its code and the frame pointer."""
        return True

    def attach(self, host: Host) -> Reader | None:
        """None if there is no reader for this runtime. Raises UnsupportedRuntimeError."""
        return None

    def split_name(self, raw: bytes) -> CodeName:
        return CodeName(raw)

    def amend(self, stack: Stack) -> Stack:
        """Correct a walk with what only the names of its frames can tell."""
        return stack

    def advice(self, sources: Collection[str], invocation: Invocation) -> str:
        """What would give more than `sources` do, or nothing."""
        if sources:
            return ""
        return "Its generated code has no names: switch on the JIT's perf map or jitdump."
