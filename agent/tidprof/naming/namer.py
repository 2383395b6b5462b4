"""Names one program's stacks, by the code that was there when each was sampled."""

from collections.abc import Sequence

from tidprof.address_space.address_cache import AddressCache
from tidprof.address_space.program import Program
from tidprof.jit.code import Code
from tidprof.kernel.records import RawSample
from tidprof.naming.exceptions import count_true_frames
from tidprof.naming.signal_delivery import is_half_delivered
from tidprof.naming.symbols import Symbols, unnamed_frame
from tidprof.profile.cuts import Cut
from tidprof.profile.model import (
    JIT_MODULE,
    UNKNOWN_JIT,
    UNKNOWN_JIT_FRAME,
    CodeKind,
    Frame,
    Module,
    Stack,
)
from tidprof.profile.text import printable
from tidprof.runtimes.reader import Capture
from tidprof.unwind.walk import FRAME_SIZE, Walk, addresses_of

_UNKNOWN_FRAME = unnamed_frame(CodeKind.NATIVE, Module("[unknown]"), 0, 0)
# A runtime that publishes no names adds to them for ever. Past this, any new name forgets them all.
_MAX_NAMELESS = 4096


class Namer:
    def __init__(self, program: Program, symbols: Symbols) -> None:
        self._program = program
        self._symbols = symbols
        self._frames: AddressCache[Frame] = AddressCache()
        # Generated code that had no name when the code map was at `_version`.
        self.nameless: set[int] = set()
        self._version = 0
        # Generated code, or an interpreter whose frames cannot be read.
        self.met_runtime_code = False

    def clear(self) -> None:
        self._frames.clear()
        self.nameless.clear()

    def warm_up(self) -> None:
        """Do now the slow part of naming a runtime's first stack: reading the large tables."""
        self._symbols.kernel.warm_up()
        for mapping in self._program.table.mappings:
            region = None if mapping.is_anonymous else self._program.region_at(mapping.start)
            if region and region.binary and (region.binary.runtime or b"/libc." in region.path):
                self._symbols.native_frame(region, (mapping.start + mapping.end) // 2)

    def forget(self, changed: Sequence[tuple[int, int]]) -> bool:
        """Take the ranges that a move of the code map reported. Returns whether any name went."""
        code_map = self._program.code_map
        if self.nameless and code_map is not None and code_map.version != self._version:
            changed = [*changed, *((address, address + 1) for address in self.nameless)]
            if len(self.nameless) == _MAX_NAMELESS:
                changed = [(0, 1 << 64)]
            self.nameless.clear()
        if changed:
            self._frames.forget(changed)
        return bool(changed)

    def name(self, sample: RawSample, walk: Walk) -> tuple[Stack, bool]:
        """The stack, and whether another try could not give a better one."""
        addresses = addresses_of(walk.frames)
        leaf = self._generated_leaf(sample, addresses[0]) if addresses else None
        frames = self._name_addresses(leaf, addresses.tolist())
        kernel = self._symbols.kernel.frames(sample.kernel_frames, sample.time)
        kept = count_true_frames(self._program, frames, addresses)
        if kernel and is_half_delivered(self._program, kernel, addresses):
            kept = 1
        if kept < len(frames):
            del frames[kept:]
            walk = walk._replace(frames=walk.frames[: kept * FRAME_SIZE], cut=Cut.STACK_SWITCH)
        is_lasting = leaf is not UNKNOWN_JIT_FRAME
        is_lasting &= not kernel or sample.time >= self._symbols.kernel.changed_at
        if (reader := self._program.reader) is not None:
            reader.fell_short = False
            capture = Capture(sample.time, frames, walk.frames, walk.notes, sample.leaf, walk.cut)
            frames = reader.interpret(capture)
            is_lasting &= not reader.fell_short
        frames = self._mark_unread_scripts(frames)
        stack = Stack((*reversed(frames), *kernel), str(walk.cut), walk.used_frame_pointer)
        return self._program.runtime.amend(stack), is_lasting

    def _mark_unread_scripts(self, frames: list[Frame]) -> list[Frame]:
        """An interpreter's own functions are no answer to what the program was doing."""
        for runtime in self._program.unread_interpreters:
            loops = (i for i, f in enumerate(frames) if f.function in runtime.interpreter_loops)
            index = next(loops, None)
            if index is not None and all(frame.kind is CodeKind.NATIVE for frame in frames):
                self.met_runtime_code = True
                return [*frames[:index], runtime.unknown_frame, *frames[index:]]
        return frames

    def _name_addresses(self, leaf: Frame | None, addresses: Sequence[int]) -> list[Frame]:
        known, frames = self._frames.get, [leaf] if leaf else []
        return frames + [known(a) or self._name_address(a) for a in addresses[len(frames) :]]

    def _generated_leaf(self, sample: RawSample, address: int) -> Frame | None:
        """The leaf is named afresh each time: the code bytes that BPF saw are evidence."""
        if sample.leaf is None or not self._program.has_code_records:
            return None
        region = self._program.region_at(address)
        if region is None or not region.is_generated:
            return None
        self.met_runtime_code = True
        code = self._program.code_at(address, sample.leaf.code)
        return UNKNOWN_JIT_FRAME if code is None else self._generated_frame(code, address)

    def _name_address(self, address: int) -> Frame:
        program = self._program
        region = program.region_at(address)
        if region is None:
            return _UNKNOWN_FRAME
        frame = UNKNOWN_JIT_FRAME
        if region.is_generated:
            self.met_runtime_code = True
        else:
            frame = self._symbols.native_frame(region, address)
            # A stripped runtime may still list its own builtins in a perf map.
            if frame.named or not region.binary or region.binary.runtime not in program.runtimes:
                return self._frames.remember(address, frame, False)
        if (code := program.code_at(address)) is not None:
            frame = self._generated_frame(code, address)
        elif program.code_map is not None:
            if not self.nameless:
                self._version = program.code_map.version
            if len(self.nameless) < _MAX_NAMELESS:
                self.nameless.add(address)
        return self._frames.remember(address, frame, True)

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
