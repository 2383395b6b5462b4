"""Runtimes that tidprof knows only by name, so that it can say what a profile of them lacks."""

from typing import TYPE_CHECKING

from tidprof.runtimes.runtime import Runtime, Situation

if TYPE_CHECKING:
    from tidprof.elf.module import ElfModule


class _Interpreter(Runtime):
    def advice(self, situation: Situation) -> str:
        return f"tidprof cannot read {self.name}'s frames, and shows the interpreter's own instead."


class Ruby(_Interpreter):
    """Recognises CRuby."""

    name = "Ruby"
    file_names = ("ruby",)
    marker_symbols = (b"ruby_run_node",)
    interpreter_loops = (
        "rb_vm_exec",
        "vm_exec",
        "vm_exec_core",
        "ruby_run_node",
        "rb_vm_invoke_proc",
    )


class Php(_Interpreter):
    """Recognises PHP."""

    name = "PHP"
    file_names = ("php",)
    marker_symbols = (b"zend_execute",)
    interpreter_loops = ("execute_ex", "zend_execute")


class Perl(_Interpreter):
    """Recognises Perl."""

    name = "Perl"
    file_names = ("perl",)
    marker_symbols = (b"Perl_runops_standard",)
    interpreter_loops = ("Perl_runops_standard", "Perl_runops_debug")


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
