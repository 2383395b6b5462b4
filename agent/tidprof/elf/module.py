"""One executable or library, with every source of names and unwind rules that it has."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial

from tidprof.elf.byte_reader import CHUNK_BYTES, ByteReader
from tidprof.elf.debug_files import find_debug_file, find_minidebuginfo
from tidprof.elf.file import MAX_SECTION_BYTES, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from tidprof.elf.frames import CallFrameInfo
from tidprof.elf.go_table import GoTable, find_go_table, is_go
from tidprof.elf.plt import PltStubs
from tidprof.elf.symbol_entries import find_entries
from tidprof.elf.symbols import Symbol, SymbolTable, best_symbol
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# The dynamic loader's entry code has no call-frame information, and is shorter than this.
_ENTRY_CODE_SIZE = 128
# In one function of assembly.
_MAX_LABELS = 256
_TEXT_BYTES = 64


class ElfModule:
    """Answers for one file: its symbols, its unwind rules and its debug file.

    Each part is read when it is first needed, and nothing raises.

    Addresses are the file's own virtual addresses. `open_file` opens an absolute path, or
    returns None. Without a `debug_file`, an installed one is looked for.
    """

    def __init__(
        self,
        elf: ElfFile,
        path: bytes,
        open_file: Callable[[bytes], ByteReader | None],
        findings: Findings,
        debug_file: ElfFile | None = None,
    ) -> None:
        self.elf = elf
        self.path = path
        self.open_file = open_file
        self._findings = findings
        self.debug_file = cache(
            lambda: debug_file or find_debug_file(elf, path, open_file, findings)
        )
        self._addresses: dict[bytes, int | None] = {}
        self._texts: dict[tuple[bytes, str], int | None] = {}
        self.go_table = cache(partial(_load_go_table, elf, path, findings))
        on_corrupt = partial(findings.problem, "bad_cfi")
        self.frames = CallFrameInfo(elf, self.debug_file, self.go_table, on_corrupt)

    def symbol_at(self, address: int) -> Symbol | None:
        """Return the symbol that holds `address`: never one that is merely near it."""
        if not 0 <= address < 1 << 64:
            return None
        return self._plt.symbol_at(address, self._function_at) or self._function_at(address)

    def address_of(self, name: bytes) -> int | None:
        """Return the value of any symbol that the file's own tables define. No table is kept."""
        if name not in self._addresses:
            tables = (find_entries(self.elf, kind) for kind in (SHT_DYNSYM, SHT_SYMTAB))
            found = (table.address_of(name) for table in tables if table)
            self._addresses[name] = next((value for value in found if value is not None), None)
        return self._addresses[name]

    def has_text(self, text: bytes, section_name: str = ".rodata") -> bool:
        """Tell whether a string is among the file's constants, which survive stripping."""
        return self._find_text(text, section_name) is not None

    def text_after(self, prefix: bytes) -> bytes:
        """The first bytes that follow a string among the file's constants."""
        offset = self._find_text(prefix, ".rodata")
        return b"" if offset is None else self.elf.source.read(offset + len(prefix), _TEXT_BYTES)

    def _find_text(self, text: bytes, section_name: str) -> int | None:
        if (text, section_name) not in self._texts:
            section, read = self.elf.section(section_name), self.elf.source.read
            size = min(section.size, MAX_SECTION_BYTES) if section else 0
            starts = range(section.offset, section.offset + size, CHUNK_BYTES) if section else ()
            found = ((start, read(start, CHUNK_BYTES + len(text)).find(text)) for start in starts)
            offsets = (start + within for start, within in found if within >= 0)
            self._texts[text, section_name] = next(offsets, None)
        return self._texts[text, section_name]

    @cached_property
    def bare_entry_code(self) -> range:
        """Entry code that has no rule to say that it is the root."""
        entry = self.elf.entry
        if not entry or self.frames.row_at(entry) is not None:
            return range(0)
        end = self.frames.next_function_start(entry)
        return range(entry, min(end or entry + _ENTRY_CODE_SIZE, entry + _ENTRY_CODE_SIZE))

    def _function_at(self, address: int) -> Symbol | None:
        # First, so that a Go function has one name whether or not its program is stripped.
        if (go := self.go_table()) and (symbol := go.symbol_at(address)):
            return symbol
        for tables in self._table_groups():
            for_address = [found for table in tables for found in table.holding(address)]
            if for_address:
                return best_symbol(for_address)
        return self._unsized_symbol_at(address)

    def _unsized_symbol_at(self, address: int) -> Symbol | None:
        """Assembly often gives its symbols no size, so something else must show where they end."""
        tables = [table for group in self._table_groups() for table in group]

        def unsized_before(probe: int) -> Symbol | None:
            symbol = best_symbol(found for table in tables for found in table.preceding(probe))
            return None if symbol is None or symbol.size else symbol

        if function := self.frames.function_at(address):
            # A signal trampoline's FDE starts a byte early, for unwinders that subtract one.
            is_trampoline = bool(function.rows) and function.rows[0].rule.is_signal_frame
            symbol = unsized_before(function.start + is_trampoline)
            if symbol is not None and symbol.start >= function.start:
                return symbol._replace(start=function.start, size=function.end - function.start)
        symbol = unsized_before(address)
        if symbol is None or (function and symbol.start < function.start):
            return None
        # Only a table that has kept local symbols shows that no other function starts in between.
        end = min(self._end_of_section(symbol.start), function.end if function else 1 << 64)
        end = min(end, self.frames.next_function_start(symbol.start) or end)
        if address >= end or not any(table.has_local_code for table in tables):
            return symbol if symbol.start == address else None
        end = min(table.next_start(address, end) for table in tables)
        # A label within a function is ".label", or from nasm "function.label".
        for _ in range(_MAX_LABELS):
            parent, dot = symbol.name.partition(b".")[:2]
            earlier = unsized_before(symbol.start - 1) if dot else None
            if earlier is None or parent not in (b"", earlier.name.partition(b".")[0]):
                break
            symbol = earlier
        return symbol._replace(size=end - symbol.start)

    def _end_of_section(self, address: int) -> int:
        spans = (range(each.address, each.address + each.size) for each in self.elf.sections)
        return next((span.stop for span in spans if span.start and address in span), address)

    def _table_groups(self) -> Iterator[list[SymbolTable]]:
        """Yield the sources, best first, so that a later one is loaded only after a miss."""
        yield self._own_tables
        yield self._debug_tables
        yield self._leftover_tables

    @cached_property
    def _own_tables(self) -> list[SymbolTable]:
        return self._load(self.elf, SHT_SYMTAB, "symtab")

    @cached_property
    def _debug_tables(self) -> list[SymbolTable]:
        return self._load(self.debug_file(), SHT_SYMTAB, "debug_file")

    @cached_property
    def _leftover_tables(self) -> list[SymbolTable]:
        # MiniDebugInfo leaves out what .dynsym has, so the two make one table.
        inner = find_minidebuginfo(self.elf, self._findings)
        exported = self._load(self.elf, SHT_DYNSYM, "dynsym")
        return exported + self._load(inner, SHT_SYMTAB, "minidebuginfo")

    @cached_property
    def _plt(self) -> PltStubs:
        return PltStubs(self.elf)

    def _load(self, elf: ElfFile | None, section_type: int, source: str) -> list[SymbolTable]:
        entries = find_entries(elf, section_type) if elf else None
        if entries is None:
            return []
        if not entries.is_within_file():
            self._findings.problem("bad_symbol_table")
            return []
        return [SymbolTable(entries, source)]


def _load_go_table(elf: ElfFile, path: bytes, findings: Findings) -> GoTable | None:
    if not is_go(elf):
        return None
    table = find_go_table(elf)
    if table is None:
        note = f"{printable(path)} has no function table of Go 1.18 or later that can be read."
        findings.problem("bad_go_table", note)
    return table
