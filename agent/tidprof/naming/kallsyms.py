"""Names kernel addresses. Listing them all takes the kernel 0.1 s, so it is asked rarely."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

from tidprof.kernel.loading import code_cache
from tidprof.naming import kallsyms_table
from tidprof.naming.kallsyms_table import GENERATED, KernelSymbol, SymbolTable, parse_table
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# The wait doubles, so that a short recording sees a new module soon and a service spends under
# 0.1% of a core.
FIRST_RELOAD_SECONDS = 2.0
MAX_RELOAD_SECONDS = 128.0

_NOW = 1 << 63
_READ_SIZE = 1 << 16
_MODULE_MARK = b"\t["


class KernelSymbols:
    """Finds the kernel's symbol for an address.

    vmlinux's symbols hold until the next boot. The others are read when they are needed.
    """

    def __init__(
        self,
        findings: Findings,
        proc: Path = Path("/proc"),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._findings = findings
        self._proc = proc
        self._clock = clock
        self._vmlinux: SymbolTable | None = None
        self._loadable: SymbolTable | None = None
        self._loaded_modules: dict[str, tuple[bytes, ...]] = {}
        # For each module whose symbols still hold, since when they are known to have.
        self._known_since: dict[str, int] = {}
        self._generated_since = 0
        self._wants_reload = False
        self._reload_after = 0.0
        self._reload_wait = FIRST_RELOAD_SECONDS

    @property
    def text_start(self) -> int:
        """The address of vmlinux's code, or 0 if it is hidden."""
        return (self._vmlinux or self._load_vmlinux()).text.start

    def is_loadable(self, address: int) -> bool:
        text = (self._vmlinux or self._load_vmlinux()).text
        return bool(text) and address not in text

    def lookup(self, address: int, moment: int = _NOW) -> KernelSymbol | None:
        """`moment` is that of the sample, by CLOCK_MONOTONIC."""
        if not self.is_loadable(address):
            return (self._vmlinux or self._load_vmlinux()).lookup(address)
        self.load_loadable()
        found = self._loadable.lookup(address) if self._loadable else None
        if found is None or (since := self._known_since.get(found.module)) is None:
            self._wants_reload = True
            return None
        return found if moment >= since else None

    def load_loadable(self) -> None:
        if self._loadable is None:
            self._reload_loadable()

    def refresh(self) -> bool:
        """Notice the modules that have come or gone. Returns whether any answer may differ now."""
        earlier = self._known_since.copy()
        for name, _ in self._loaded_modules.items() - self._read_modules().items():
            self._known_since.pop(name, None)
        if self._wants_reload and self._clock() >= self._reload_after:
            self._reload_loadable()
            return True
        return self._known_since != earlier

    def distrust_generated_code(self, until_ns: int) -> None:
        """For when some of the kernel's reports about it were lost."""
        self._generated_since = until_ns
        for name in GENERATED:
            self._known_since.pop(name, None)

    def _load_vmlinux(self) -> SymbolTable:
        try:
            table = self._read_vmlinux()
        except OSError as error:
            table = parse_table(b"")
            self._findings.note(f"Kernel frames are unnamed: /proc/kallsyms: {error.strerror}.")
        else:
            if not table.text:
                self._findings.note(
                    "Kernel frames are unnamed: /proc/kallsyms hides its addresses. Run with "
                    "CAP_SYSLOG, and with the sysctl kernel.kptr_restrict at 0 or 1."
                )
        self._vmlinux = table
        return table

    def _read_vmlinux(self) -> SymbolTable:
        with open(self._proc / "kallsyms", "rb") as file:
            # These differ if this reader may not see addresses.
            first_lines = file.readlines(_READ_SIZE)
            key = self._cache_key(first_lines)
            if key and (kept := code_cache.read(key)):
                return kallsyms_table.unpack_table(kept)
            listing = b"".join([*first_lines, file.read()])
        # The modules' lines come last.
        if (first_mark := listing.find(_MODULE_MARK, listing.find(b" _etext\n"))) >= 0:
            listing = listing[: listing.rfind(b"\n", 0, first_mark) + 1]
        table = parse_table(listing)
        if key and table.text:
            code_cache.write(key, kallsyms_table.pack_table(table))
        return table

    def _cache_key(self, first_lines: list[bytes]) -> str:
        try:
            boot = (self._proc / "sys/kernel/random/boot_id").read_bytes()
            parser = Path(kallsyms_table.__file__).read_bytes()
        except OSError:
            return ""
        return hashlib.sha256(b"".join([boot, parser, *first_lines])).hexdigest()

    def _reload_loadable(self) -> None:
        earlier, self._loaded_modules = self._loaded_modules, self._read_modules()
        # A module that is new may have taken the place of one that an earlier sample was in.
        has_lost_any = earlier.items() - self._loaded_modules.items()
        now = time.monotonic_ns() if has_lost_any else 0
        self._known_since = {
            name: self._known_since.get(name, now) if earlier.get(name) == place else now
            for name, place in self._loaded_modules.items()
        } | dict.fromkeys(GENERATED, self._generated_since)
        self._wants_reload = False
        self._reload_after = self._clock() + self._reload_wait
        self._reload_wait = min(2 * self._reload_wait, MAX_RELOAD_SECONDS)
        try:
            with open(self._proc / "kallsyms", "rb", _READ_SIZE) as file:
                # vmlinux comes first, and is skipped without being split into lines.
                while piece := file.read(_READ_SIZE) + file.readline():
                    if _MODULE_MARK in piece:
                        break
                self._loadable = parse_table(piece + file.read())
        except OSError:
            self._loadable = parse_table(b"")

    def _read_modules(self) -> dict[str, tuple[bytes, ...]]:
        """Return each module's size and address."""
        try:
            lines = (self._proc / "modules").read_bytes().splitlines()
        except OSError:  # a kernel built without modules
            return {}
        return {printable(row[0]): (*row[1:2], *row[5:6]) for row in map(bytes.split, lines)}
