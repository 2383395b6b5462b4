"""Runtimes that tidprof knows only by name, so that it can say what a profile of them lacks."""

from typing import TYPE_CHECKING

from tidprof.runtimes.runtime import Invocation, Runtime, Situation

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule


class Perl(Runtime):
    """Recognises Perl."""

    name = "Perl"
    file_names = ("perl",)
    marker_symbols = (b"Perl_runops_standard",)
    interpreter_loops = ("Perl_runops_standard", "Perl_runops_debug")

    def may_generate_code(self, invocation: Invocation) -> bool:
        return False

    def advice(self, situation: Situation) -> str:
        return "tidprof cannot read Perl's frames, and shows the interpreter's own instead."


class Bun(Runtime):
    """Recognises Bun.

    It runs JavaScriptCore, but exports some of V8's functions for node's add-ons.
    """

    name = "Bun"
    file_names = ("bun",)

    def keeps_frame_pointer(self, situation: Situation) -> bool:
        return True

    def recognises(self, module: "ElfModule") -> bool:
        return module.has_text(b"\0BUN_1.", ".dynstr") or module.elf.section(".bun") is not None

    def advice(self, situation: Situation) -> str:
        return "" if situation.sources else "tidprof cannot read the frames of Bun's JavaScript."
