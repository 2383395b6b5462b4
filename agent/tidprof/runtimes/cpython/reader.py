"""Puts one process's Python frames among its native ones."""

import functools
from collections.abc import Callable, Sequence

from tidprof.elf.file import ElfFile
from tidprof.kernel.abi import WORDS_PER_FRAME
from tidprof.profile.frame_pool import FrameId, MachineFrame
from tidprof.profile.model import JIT_MODULE, UNKNOWN_JIT_FRAME, CodeKind, Frame, Module
from tidprof.profile.modules import is_system_library
from tidprof.profile.suspended import Task
from tidprof.profile.waits import GIL_WAIT
from tidprof.runtimes.cpython import lines, machinery
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.functions import UNKNOWN_FRAME, PythonFunctions
from tidprof.runtimes.cpython.gil import GilCode
from tidprof.runtimes.cpython.layout import Layout
from tidprof.runtimes.cpython.placement import LOOP, NativeStack, placement_for
from tidprof.runtimes.cpython.qualified_names import QualifiedNames
from tidprof.runtimes.cpython.thread_names import ThreadNames
from tidprof.runtimes.reader import Capture, Host, Named, ThreadId
from tidprof.runtimes.scripts import notes
from tidprof.runtimes.scripts.cold_code import parts_of_function
from tidprof.runtimes.scripts.placement import Places
from tidprof.runtimes.scripts.reader import ScriptReader

_FIRST_WITH_ANCHORS, _FIRST_WITH_QUALIFIED_NAMES = 10, 11
_FIRST_WITH_JIT, _FIRST_WITH_TAIL_CALLS = 13, 14


class CPythonReader(ScriptReader):
    """Names a CPython process's Python frames and threads.

    Python's frames are not on the C stack, so BPF notes them apart and this weaves them in.
    """

    source, unknown_frame = "cpython", UNKNOWN_FRAME

    def __init__(self, host: Host, build: Build) -> None:
        names = QualifiedNames(host, build) if build.minor < _FIRST_WITH_QUALIFIED_NAMES else None
        parse_lines = lines.parser_for(build.minor) if build.is_known else lines.parse_nothing
        super().__init__(host, _layout(build, host.bias), PythonFunctions(host, parse_lines, names))
        self.description = f"CPython {build.version}"
        self._place = placement_for(build.minor)
        self._thread_names = ThreadNames(host, build)
        self._gil, self._build = GilCode(host.module), build
        self._may_make_tail_calls = build.minor >= _FIRST_WITH_TAIL_CALLS
        self._may_have_jit = build.minor >= _FIRST_WITH_JIT
        # With no anchors, the calls of the loop are counted, and none may be missed.
        loop = host.module.address_of(LOOP.encode()) if build.minor < _FIRST_WITH_ANCHORS else None
        self._loop_parts = parts_of_function(host.module, loop) if loop else []
        # The interpreter's own file, as frames name it, and whether its generated code was met.
        self._own_modules: set[Module] = set()
        self._has_generated_code = self._has_trampolines = False

    def thread_name(self, thread: ThreadId) -> bytes | None:
        return self._thread_names.find(thread)

    def suspended_tasks(self, files: Sequence[ElfFile]) -> list[Task]:
        from tidprof.runtimes.cpython.asyncio_tasks import FIRST_VERSION, AsyncioTasks

        if self._build.minor >= FIRST_VERSION and self._build.is_known:
            return AsyncioTasks(self._host, self._build).suspended(files)
        self._host.findings.note(
            f"The asyncio tasks of {self.description} cannot be read. Those of 3.11 to 3.15 can."
        )
        return []

    def name(self, capture: Capture, index: int, frame: Frame) -> Named:
        self._has_generated_code |= frame.module == JIT_MODULE
        if not self._is_in_interpreter(capture, index):
            return Named((frame,))
        self._own_modules.add(frame.module)
        if not frame.named and any(frame.address in part for part in self._loop_parts):
            frame = frame._replace(function=f"{LOOP}.cold", named=True)
        return Named((machinery.marked(frame),))

    def cause_of_wait(self, capture: Capture) -> Frame | None:
        callers = (index for index in range(len(capture.ids)) if not _is_in_libc(capture, index))
        index = next(callers, 0)
        if not (index and self._is_in_interpreter(capture, index)):
            return None
        is_for_gil = self._gil.waits_in(capture.frame(index), capture.frame(index - 1))
        return GIL_WAIT if is_for_gil else None

    def arrange(self, capture: Capture) -> None:
        states = notes.parse(self._frame_notes(capture.notes))
        loops = capture.indexes_where(machinery.is_loop)
        may_be_loop: Callable[[int], bool] = _is_never
        if self._may_make_tail_calls or not loops:
            may_be_loop = functools.partial(self._is_in_interpreter, capture)
        stack_pointers = capture.words[1::WORDS_PER_FRAME].tolist()
        stack = NativeStack(capture.frame, stack_pointers, loops, may_be_loop, bool(capture.cut))
        places = self._place(states, stack)
        if loops or places:
            self._weave(capture, loops, places, bool(states))
        if not (loops or min(places, default=len(stack_pointers)) < len(stack_pointers)):
            # The loop's entry has no frame of its own, but its handlers show that Python runs.
            for handler in capture.indexes_where(machinery.is_tail_call)[:1]:
                capture.put_below(handler + 1, [capture.table.id_of(UNKNOWN_FRAME)])

    def _is_in_interpreter(self, capture: Capture, index: int) -> bool:
        return self._is_in_runtime(capture.words[index * WORDS_PER_FRAME])

    def _weave(self, capture: Capture, loops: list[int], places: Places, has_notes: bool) -> None:
        table, native, indexes = capture.table, capture.ids, sorted({*loops, *places})
        on_the_way = table.rewritten(self._above_python).__getitem__
        native[indexes[0] :] = map(on_the_way, native[indexes[0] :])
        for index in indexes:
            positions = places.get(index)
            trampoline = self._trampoline_of(capture, index) if self._has_generated_code else None
            if positions:
                run = self._ids_of(capture, positions)
                if self._has_trampolines:
                    run = list(map(table.rewritten(_without_start_line).__getitem__, run))
                if self._has_generated_code and run and index < len(native):
                    self._take_jit_code(capture, index, run)
                self._put_run(capture, index, run)
            elif trampoline is not None and trampoline.kind is CodeKind.INTERPRETED:
                capture.put_below(index, [table.id_of(trampoline)])
            # A leaf may be on its way in or out, and so be running nothing.
            elif positions is None and (index or not has_notes):
                capture.put_below(index, [table.id_of(UNKNOWN_FRAME)])
            if trampoline is not None:
                capture.dropped.add(index + 1)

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

    def _take_jit_code(self, capture: Capture, loop: int, run: list[FrameId]) -> None:
        """Code that the loop has called and that has no name is the JIT's, for the newest frame."""
        table, native = capture.table, capture.ids
        end = loop - (loop > 0 and table.facts(machinery.is_tail_call)[native[loop - 1]])
        start, nameless = end, table.id_of(UNKNOWN_JIT_FRAME)
        while start and native[start - 1] == nameless:
            start -= 1
        if start < end and self._may_have_jit and self._host.module.has_text(b"PYTHON_JIT\0"):
            capture.dropped.update(range(start, end))
            run[0] = table.rewritten(_as_compiled)[run[0]]


def _is_in_libc(capture: Capture, index: int) -> bool:
    return is_system_library(capture.frame(index).module)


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
