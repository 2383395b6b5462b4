"""The part of a reader for a runtime whose frames are placed by counting the calls of its loop."""

import functools
from abc import abstractmethod
from collections import defaultdict
from typing import Any, Protocol

from tidprof.kernel.records import RawSample
from tidprof.profile.frame_pool import FrameId, MachineFrame
from tidprof.profile.model import CodeKind, Frame
from tidprof.runtimes.reader import Capture, Host, Named, Stepper
from tidprof.runtimes.scripts import notes
from tidprof.runtimes.scripts.functions import Functions
from tidprof.runtimes.scripts.jit_region import JitRegionStepper
from tidprof.runtimes.scripts.layout import JitRegion
from tidprof.runtimes.scripts.notes import Position
from tidprof.runtimes.scripts.placement import place_by_count
from tidprof.runtimes.scripts.reader import Layout, ScriptReader
from tidprof.support.bounded_cache import BoundedCache

_MAX_POSITIONS = 32768
_NOT_NATIVE = range(-1, 0)


class LayoutWithJit(Layout, Protocol):
    """That of a runtime whose BPF code steps over one region of generated code."""

    jit: Any


class CountingReader(ScriptReader):
    """Weaves a script's frames in, each native function of the language at its own C function.

    Its JIT's code has no frame in the result: that is the function which it runs.
    """

    # The tier of a function that is running as generated code.
    jit_tier: str

    def __init__(self, host: Host, layout: LayoutWithJit, functions: Functions[Any]) -> None:
        super().__init__(host, layout, functions)
        self._jit: JitRegion = layout.jit
        self._jit_code, self._mapping_count = range(0), 0
        self._native_code = BoundedCache[Position, range](_MAX_POSITIONS)
        # `FrameTable.rewritten` keeps its results by these very objects.
        self._as_compiled = functools.partial(_as_compiled, self.jit_tier, True)
        self._as_compiled_leaf = functools.partial(_as_compiled, self.jit_tier, False)

    def refresh(self, now_ns: int) -> None:
        super().refresh(now_ns)
        mappings = self._host.surroundings.mappings()
        if self._mapping_count != len(mappings.mappings):
            self._mapping_count, self._jit_code = len(mappings.mappings), self._find_jit_code()
            self._jit.start, self._jit.size = self._jit_code.start, len(self._jit_code)
            self.layout = bytes(self._layout)

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        is_compiled = capture.addresses[index] in self._jit_code
        return Named((self.unknown_frame if is_compiled else frame,))

    def stepper(self, sample: RawSample) -> Stepper | None:
        return JitRegionStepper(self._jit, sample.notes) if self._jit_code else None

    def arrange(self, capture: Capture) -> None:
        states = notes.parse(self._frame_notes(capture.notes))
        addresses = capture.addresses.tolist()
        loops = self._loops(addresses)
        if not states:
            if loops and addresses[loops[0]] not in self._jit_code:
                capture.put_below(loops[0], [capture.table.id_of(self.unknown_frame)])
            return
        runs, beyond = [run.positions for run in states[0].runs], len(addresses)
        places = place_by_count(runs, states[0].is_whole, loops, beyond if capture.cut else None)
        inner = -1
        for index, positions in sorted(places.items()):
            if positions and index < beyond:
                self._put_at_loop(capture, addresses, range(inner + 1, index + 1), positions)
            elif positions:
                self._put_run(capture, index, self._ids_of(capture, positions))
            inner = index

    @abstractmethod
    def _loops(self, addresses: list[int]) -> list[int]:
        """For each call of the interpreter, the index of its innermost frame, from the leaf."""

    @abstractmethod
    def _find_jit_code(self) -> range: ...

    @abstractmethod
    def _handler_of(self, position: Position) -> int:
        """The address of the C function, if this is the frame of one."""

    def _put_at_loop(
        self, capture: Capture, addresses: list[int], span: range, positions: list[Position]
    ) -> None:
        """`span` has the indexes of the loop's frame and of the native ones that it has called."""
        ids, loop = self._ids_of(capture, positions), span[-1]
        natives = []
        for position in positions if len(ids) == len(positions) else ():
            code = self._native_code.get(position) or self._find_native_code(position)
            if code is _NOT_NATIVE:
                break
            natives.append(code)
        if addresses[loop] in self._jit_code:
            capture.dropped.add(loop)
            if len(natives) < len(ids):
                compiled = self._as_compiled if loop else self._as_compiled_leaf
                ids[len(natives)] = capture.table.rewritten(compiled)[ids[len(natives)]]
        # One whose C function is not there, having made a tail call, stays with its caller.
        below, index = defaultdict[int, list[FrameId]](list, {loop: ids[len(natives) :]}), loop
        for code, frame_id in reversed(list(zip(natives, ids, strict=False))):
            callees = range(min(index, loop) - 1, span.start - 1, -1)
            index = next((at + 1 for at in callees if addresses[at] in code), index)
            below[index].insert(0, frame_id)
        for index, run in below.items():
            capture.put_below(index, run)

    def _find_native_code(self, position: Position) -> range:
        handler = self._handler_of(position)
        code = _NOT_NATIVE
        if handler:
            code = self._host.surroundings.function_around(handler) or range(handler, handler + 1)
        return self._native_code.put(position, code)


def _as_compiled(tier: str, has_line: bool, frames: MachineFrame) -> MachineFrame:
    """Generated code brings its frame's place up to date only when it calls."""
    line = frames[0].line if has_line else 0
    return (frames[0]._replace(kind=CodeKind.JIT, tier=tier, line=line),)
