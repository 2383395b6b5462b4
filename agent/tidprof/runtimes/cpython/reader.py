"""Puts one process's Python frames among its native ones."""

import functools
from collections.abc import Callable
from typing import cast

from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.profile.frame_pool import FrameId, MachineFrame
from tidprof.profile.model import JIT_MODULE, UNKNOWN_JIT_FRAME, CodeKind, Frame, Module
from tidprof.runtimes.cpython import machinery, notes
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.functions import UNKNOWN_FRAME, Functions
from tidprof.runtimes.cpython.layout import Layout
from tidprof.runtimes.cpython.notes import UNKNOWN_POSITION, Position
from tidprof.runtimes.cpython.placement import NativeStack, Places, place_frames, place_runs
from tidprof.runtimes.cpython.thread_names import ThreadNames
from tidprof.runtimes.reader import Capture, Host, Named, Reader, ThreadId

# Stands for the native frames between Python ones, beyond the end of a walk that was cut.
GAP_FRAME = Frame("[unwalked frames]", CodeKind.NATIVE, Module("[unknown]"), named=False)
_FIRST_WITH_JIT, _FIRST_WITH_TAIL_CALLS = 13, 14
_ASK_AGAIN_AFTER_NS = 1_000_000_000


class CPythonReader(Reader):
    """Names a CPython process's Python frames and threads.

    Python's frames are not on the C stack, so BPF notes them apart and this weaves them in.
    """

    def __init__(self, host: Host, build: Build) -> None:
        self.description = f"CPython {build.version}"
        self._layout = _layout(build, host.bias)
        self.layout = bytes(self._layout)
        self._host = host
        is_3_10 = build.minor == 10
        self._place = place_frames if is_3_10 else place_runs
        self._functions = Functions(host, is_3_10)
        self._thread_names = ThreadNames(host, build)
        self._may_make_tail_calls = build.minor >= _FIRST_WITH_TAIL_CALLS
        self._may_have_jit = build.minor >= _FIRST_WITH_JIT
        # The interpreter's own file, as frames name it, and whether its generated code was met.
        self._own_modules: set[Module] = set()
        self._has_generated_code = self._has_trampolines = False
        # BPF describes each piece of code once, so it must be asked again if that was lost.
        self._lacks_code = False
        self._asked_at = self._turns = 0

    def refresh(self, now_ns: int) -> None:
        is_wanted = self._lacks_code or self._turns != self._functions.turns
        if is_wanted and now_ns - self._asked_at > _ASK_AGAIN_AFTER_NS:
            self._lacks_code, self._asked_at, self._turns = False, now_ns, self._functions.turns
            self._layout.names_round = now_ns
            self.layout = bytes(self._layout)

    def thread_name(self, thread: ThreadId) -> bytes | None:
        return self._thread_names.find(thread)

    def learn_from(self, dropped_notes: bytes) -> None:
        self._learn(dropped_notes)

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        self._has_generated_code |= frame.module == JIT_MODULE
        if not self._is_in_interpreter(capture, index):
            return Named((frame,))
        self._own_modules.add(frame.module)
        return Named((machinery.marked(frame),))

    def arrange(self, capture: Capture) -> None:
        frame_notes = self._learn(capture.notes)
        states, loops = notes.parse(frame_notes), capture.indexes_where(machinery.is_loop)
        may_be_loop: Callable[[int], bool] = _is_never
        if self._may_make_tail_calls or not loops:
            may_be_loop = functools.partial(self._is_in_interpreter, capture)
        stack_pointers = capture.words[1::WORDS_PER_FRAME].tolist()
        stack = NativeStack(capture.frame, stack_pointers, loops, may_be_loop, bool(capture.cut))
        places = self._place(states, stack)
        if loops or places:
            capture.ids = self._weave(capture, frame_notes, loops, places, bool(states))
        if not (loops or min(places, default=len(stack_pointers)) < len(stack_pointers)):
            # The loop's entry has no frame of its own, but its handlers show that Python runs.
            for handler in capture.indexes_where(machinery.is_tail_call)[:1]:
                capture.ids.insert(handler + 1, capture.table.id_of(UNKNOWN_FRAME))

    def _learn(self, all_notes: bytes) -> bytes:
        """Takes in the descriptions of code, and returns the other notes."""
        frame_notes, codes = notes.split_off_codes(all_notes)
        for code in codes:
            self._functions.learn(code)
            self._host.findings.sources.add("cpython")
        return frame_notes

    def _is_in_interpreter(self, capture: Capture, index: int) -> bool:
        address = capture.words[index * WORDS_PER_FRAME] - self._host.bias
        return self._host.module.elf.holds_code(address, address + 1)

    def _weave(
        self,
        capture: Capture,
        frame_notes: bytes,
        loops: list[int],
        places: Places,
        has_notes: bool,
    ) -> list[FrameId]:
        """Each run of Python frames goes just below the call of the loop that runs it."""
        table, native, woven, copied = capture.table, capture.ids.copy(), list[FrameId](), 0
        indexes = sorted({*loops, *places})
        on_the_way = table.rewritten(self._above_python).__getitem__
        native[indexes[0] :] = map(on_the_way, native[indexes[0] :])
        for index in indexes:
            woven += native[copied:index]
            copied, positions = max(copied, index), places.get(index)
            trampoline = self._trampoline_of(capture, index) if self._has_generated_code else None
            if positions:
                run = self._ids_of(capture, frame_notes, positions)
                if index >= len(native):
                    woven.append(table.id_of(GAP_FRAME))
                elif self._has_generated_code and run:
                    self._take_jit_code(capture, woven, run)
                woven += run
            elif trampoline is not None and trampoline.kind is CodeKind.INTERPRETED:
                woven.append(table.id_of(trampoline))
            # A leaf may be on its way in or out, and so be running nothing.
            elif positions is None and (index or not has_notes):
                woven.append(table.id_of(UNKNOWN_FRAME))
            if trampoline is not None and copied == index:
                woven.append(native[index])
                copied = index + 2
        return woven + native[copied:]

    def _above_python(self, frames: MachineFrame) -> MachineFrame:
        """On the way to a Python frame, the interpreter's nameless code only passes the call on."""
        is_plumbing = not frames[0].named and frames[0].module in self._own_modules
        return (frames[0]._replace(is_machinery=True),) if is_plumbing else frames

    def _trampoline_of(self, capture: Capture, loop: int) -> Frame | None:
        """With -X perf, the loop is called from a trampoline that is named after the function."""
        if loop + 1 >= len(capture.ids) or (caller := capture.frame(loop + 1)).module != JIT_MODULE:
            return None
        self.version += not self._has_trampolines
        self._has_trampolines = True
        return caller

    def _ids_of(
        self, capture: Capture, frame_notes: bytes, positions: list[Position]
    ) -> list[FrameId]:
        table = capture.table
        known = list(map(table.get, positions))
        if all(known):
            run = cast("list[FrameId]", known)
        else:
            run = [
                frame_id
                for position, each in zip(positions, known, strict=True)
                if (frame_id := each or self._new_id(capture, frame_notes, position))
            ]
        if self._has_trampolines:
            run = list(map(table.rewritten(_without_start_line).__getitem__, run))
        return run

    def _new_id(self, capture: Capture, frame_notes: bytes, position: Position) -> FrameId:
        """Empty for a frame that is left out."""
        table = capture.table
        if (known := table.find(position)) is not None:
            return known
        frames = self._functions.frames_at(*notes.split_position(frame_notes, position))
        if frames is None:
            capture.fell_short = True
            self._lacks_code |= position != UNKNOWN_POSITION
            return table.id_of(UNKNOWN_FRAME)
        return table.put(position, table.pool.id_of(frames) if frames else b"")

    def _take_jit_code(self, capture: Capture, woven: list[FrameId], run: list[FrameId]) -> None:
        """Code that the loop has called and that has no name is the JIT's, for the newest frame."""
        table = capture.table
        end = len(woven) - (bool(woven) and table.facts(machinery.is_tail_call)[woven[-1]])
        start, nameless = end, table.id_of(UNKNOWN_JIT_FRAME)
        while start and woven[start - 1] == nameless:
            start -= 1
        if start < end and self._may_have_jit and self._host.module.has_text(b"PYTHON_JIT\0"):
            del woven[start:end]
            run[0] = table.rewritten(_as_compiled)[run[0]]


def _is_never(_index: int) -> bool:
    return False


def _without_start_line(frames: MachineFrame) -> MachineFrame:
    """A perf map has none, and a function must be the same one whichever names it."""
    return (frames[0]._replace(start_line=0),)


def _as_compiled(frames: MachineFrame) -> MachineFrame:
    return (frames[0]._replace(kind=CodeKind.JIT, tier="jit"),)


def _layout(build: Build, bias: int) -> Layout:
    offsets = {name: value for name, value in build.offsets.items() if hasattr(Layout, name)}
    return Layout(
        interpreters=bias + build.runtime + build.offsets["runtime_interpreters"],
        code_type=bias + build.code_type,
        **offsets,
    )
