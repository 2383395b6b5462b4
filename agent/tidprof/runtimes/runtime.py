"""The one interface behind which runtimes differ."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame, Stack
from tidprof.runtimes.reader import Host, Reader

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule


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


class Situation(NamedTuple):
    """One process of a runtime, as far as it is known without reading its memory."""

    # Where the names of its generated code come from so far.
    sources: Collection[str]
    invocation: Invocation
    # The runtime's own file. None for a JIT that nothing is known about.
    module: "ElfModule | None"

    def has_text(self, text: bytes) -> bool:
        """An option's name is among the strings of the builds that have it."""
        return self.module is not None and self.module.has_text(text)


class Runtime:
    """How to recognise one runtime, and what is known of it without reading its memory.

    By itself, this stands for a JIT that nothing is known about.
    """

    name = "unknown"
    # If that is not its name too.
    language = ""
    # For a runtime with a reader: the name of its header in bpf/runtimes, without the ending.
    bpf_header = ""
    # How the names of its executables and libraries start, after any "lib". Those are opened before
    # a sample falls in them, to look for it.
    file_names: tuple[str, ...] = ()
    # If it names threads: the executables that are searched for it before they have any samples.
    threaded_executables: tuple[str, ...] = ()
    # A module that defines any of these symbols is this runtime.
    marker_symbols: tuple[bytes, ...] = ()
    # Its reader is of no use without its steps in the walk, which only a process's first may take.
    must_be_read_first = False
    # Some of its code builds its frame below a realigned stack; see `callers_sp_past_copy`.
    copies_frames = False
    # Generated code runs on stacks of the runtime's own, each of which is a whole in itself.
    has_own_stacks = False
    # What it registers through the GDB JIT interface is ELF, not a format for a plug-in.
    registers_elf = True
    # The native functions that run its scripts. Where those cannot be read, one frame says so.
    interpreter_loops: tuple[str, ...] = ()

    @property
    def unknown_frame(self) -> Frame:
        name = f"[unknown {(self.language or self.name).lower()}]"
        return Frame(name, CodeKind.INTERPRETED, JIT_MODULE, named=False)

    def is_interpreter_loop(self, frames: MachineFrame) -> bool:
        return frames[0].function in self.interpreter_loops

    def recognises(self, module: "ElfModule") -> bool:
        return any(module.address_of(name) is not None for name in self.marker_symbols)

    def may_generate_code(self, invocation: Invocation) -> bool:
        """If not, all generated code in its process is some other runtime's."""
        return True

    def keeps_frame_pointer(self, situation: Situation) -> bool:
        """Whether all generated code has a frame-pointer frame by the time it calls.

        Such code is walked in the kernel, and its own unwind records are not used.
        """
        return False

    def can_be_inferred(self, invocation: Invocation) -> bool:
        """Whether a frame with no rule may be found from its code and the frame pointer."""
        return True

    def movable_code(self, module: "ElfModule") -> range:
        """The addresses in its file of code that it may copy to anonymous memory, and run there."""
        return range(0)

    def attach(self, host: Host) -> Reader | None:
        """None if there is no reader for this runtime. Raises UnsupportedRuntimeError."""
        return None

    def split_name(self, raw: bytes) -> CodeName:
        return CodeName(raw)

    def is_suspect(self, frames: MachineFrame) -> bool:
        """Whether the stacks that have this frame need `amend`."""
        return False

    def amend(self, stack: Stack) -> Stack:
        """Correct a walk with what only the names of its frames can tell."""
        return stack

    def advice(self, situation: Situation) -> str:
        """What would give more than it has, or nothing."""
        if situation.sources:
            return ""
        return "Its generated code has no names: switch on the JIT's perf map or jitdump."
