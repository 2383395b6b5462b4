"""Names one address of a program, by its file's symbols or by what its JIT has published."""

from tidprof.address_space.program import Program
from tidprof.jit.code import Code
from tidprof.naming.symbols import Symbols, unnamed_frame
from tidprof.profile.model import (
    JIT_MODULE,
    UNKNOWN_JIT,
    UNKNOWN_JIT_FRAME,
    CodeKind,
    Frame,
    Module,
)
from tidprof.profile.text import printable

UNKNOWN_FRAME = unnamed_frame(CodeKind.NATIVE, Module("[unknown]"), 0, 0)


class AddressNames:
    """Gives the frame that an address stands for, before any runtime's reader is asked.

    Answers for the moment that the program has been moved to, and remembers nothing.
    """

    def __init__(self, program: Program, symbols: Symbols) -> None:
        self._program = program
        self._symbols = symbols
        self.met_generated_code = False

    def warm_up(self) -> None:
        """Do now the slow part of naming a runtime's first stack: reading the large tables."""
        self._symbols.kernel.warm_up()
        for mapping in self._program.table.mappings:
            region = None if mapping.is_anonymous else self._program.region_at(mapping.start)
            if region and region.binary and (region.binary.runtime or b"/libc." in region.path):
                self._symbols.native_frame(region, (mapping.start + mapping.end) // 2)

    def name(self, address: int) -> tuple[Frame, bool]:
        """The frame, and whether it lacks a name that the JIT may yet publish."""
        program = self._program
        region = program.region_at(address)
        if region is None:
            return UNKNOWN_FRAME, False
        frame = UNKNOWN_JIT_FRAME
        if region.is_generated:
            self.met_generated_code = True
        else:
            frame = self._symbols.native_frame(region, address)
            # A stripped runtime may still list its own builtins in a perf map.
            if frame.named or not region.binary or region.binary.runtime not in program.runtimes:
                return frame, False
        if (code := program.code_at(address)) is not None:
            return self._generated_frame(code, address), False
        return frame, program.code_map is not None

    def name_by_code(self, address: int, seen_code: bytes) -> Frame | None:
        """For a leaf, whose code BPF saw. None unless it is in generated code."""
        region = self._program.region_at(address)
        if region is None or not region.is_generated:
            return None
        self.met_generated_code = True
        code = self._program.code_at(address, seen_code)
        return UNKNOWN_JIT_FRAME if code is None else self._generated_frame(code, address)

    def _generated_frame(self, code: Code, address: int) -> Frame:
        name = self._program.split_name(code.name)
        file, line = code.position_at(address) or (b"", 0)
        if name.file and file and file != name.file:
            line = 0  # the line is one of a function that was inlined from elsewhere
        return Frame(
            self._symbols.demangle(name.function) or UNKNOWN_JIT,
            name.kind,
            JIT_MODULE,
            file=printable(name.file or file),
            start_line=name.line,
            line=line,
            tier=name.tier,
            named=bool(name.function),
        )
