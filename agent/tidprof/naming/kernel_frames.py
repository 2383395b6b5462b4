"""Frames for kernel addresses, by the code that was there when each was sampled."""

import functools
import time
from collections import deque

from tidprof.naming.kallsyms import KernelSymbols
from tidprof.naming.kallsyms_table import KernelSymbol
from tidprof.process.events import Gap, KernelCode
from tidprof.profile.findings import Findings
from tidprof.profile.model import CodeKind, Frame, Module
from tidprof.profile.text import printable
from tidprof.support.weak_method import weakly

_KERNEL = Module("[kernel]")
# An offset from an unknown base would give the kernel's layout away.
_UNNAMED = Frame("[kernel+0x0]", CodeKind.KERNEL, _KERNEL, named=False)
_MAX_KNOWN = 16384
# Older changes are in the kernel's listing, which is read again when one is dropped here.
_MAX_CHANGES = 1024


class KernelFrames:
    """Turns a sample's kernel addresses into frames.

    The kernel reports each BPF program that comes or goes. Modules have to be asked about.
    """

    def __init__(self, findings: Findings) -> None:
        # Changes whenever an address may have changed its meaning.
        self.version = 0
        # Frames from before then must not be remembered.
        self.changed_at = 0
        self._findings = findings
        self._symbols = KernelSymbols(findings)
        self._changes: deque[KernelCode] = deque()
        self._has_met_loadable_code = False
        self._vmlinux_frame = functools.lru_cache(_MAX_KNOWN)(weakly(self._name_in_vmlinux))

    def load(self) -> None:
        """It takes a tenth of a second, which would otherwise stall sampling later."""
        self._symbols.lookup(self._symbols.text_start)

    def note(self, event: KernelCode | Gap) -> None:
        if isinstance(event, Gap) or len(self._changes) == _MAX_CHANGES:
            self._changes.clear()
            self._symbols.distrust_generated_code(until_ns=time.monotonic_ns())
        if isinstance(event, KernelCode):
            self._changes.append(event)
        self._forget(event.time)

    def refresh(self) -> None:
        """Call it between taking samples from the kernel and naming them."""
        if self._has_met_loadable_code and self._symbols.refresh():
            self._forget(time.monotonic_ns())

    def warm_up(self) -> None:
        """Read now what the first sample in a module or in a BPF program would wait for."""
        self._has_met_loadable_code = True
        self._symbols.load_loadable()

    def frames(self, addresses: bytes, moment: int) -> tuple[Frame, ...]:
        """From the root, given addresses from the leaf."""
        words = memoryview(addresses).cast("Q")
        places = [word - bool(depth) for depth, word in enumerate(words)]
        return tuple(self._vmlinux_frame(a) or self._name_loadable(a, moment) for a in places[::-1])

    def _forget(self, moment: int) -> None:
        self.changed_at = max(self.changed_at, moment)
        if self._has_met_loadable_code:
            self.version += 1

    def _name_in_vmlinux(self, address: int) -> Frame | None:
        if self._symbols.is_loadable(address):
            return None
        return self._frame(self._symbols.lookup(address), address)

    def _name_loadable(self, address: int, moment: int) -> Frame:
        self._has_met_loadable_code = True
        changes = [change for change in self._changes if address in change.span]
        before = [change for change in changes if change.time <= moment]
        # What is made before the moment, or freed after it, was there then.
        if before and not before[-1].is_freed:
            return _generated_frame(before[-1])
        if len(changes) > len(before):
            after = changes[len(before)]
            return _generated_frame(after) if after.is_freed else _UNNAMED
        symbol = self._symbols.lookup(address, moment)
        if symbol is not None and any(symbol.start == change.span.start for change in before):
            return _UNNAMED  # the listing is older than its end
        return self._frame(symbol, address)

    def _frame(self, symbol: KernelSymbol | None, address: int) -> Frame:
        if symbol is None:
            return _UNNAMED
        self._findings.sources.add("kallsyms")
        if symbol.module:
            return Frame(symbol.name, CodeKind.KERNEL, Module(f"[{symbol.module}]"))
        return Frame(symbol.name, CodeKind.KERNEL, _KERNEL, address - self._symbols.text_start)


def _generated_frame(code: KernelCode) -> Frame:
    """With the module that /proc/kallsyms would give it."""
    kind = code.name.partition(b"_")[0]
    module = {b"ftrace": "__builtin__ftrace", b"kprobe": "__builtin__kprobes"}.get(kind, "bpf")
    return Frame(printable(code.name), CodeKind.KERNEL, Module(f"[{module}]"))
