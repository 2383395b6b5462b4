"""Puts one process's Python frames among its native ones."""

from tidprof.kernel.abi import WORDS_PER_FRAME, RuntimeKind
from tidprof.profile.model import JIT_MODULE, UNKNOWN_JIT_FRAME, CodeKind, Frame, Module
from tidprof.runtimes.cpython import notes
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.functions import UNKNOWN_FRAME, Functions
from tidprof.runtimes.cpython.layout import Layout
from tidprof.runtimes.cpython.machinery import TAIL_CALL, Machinery, Role
from tidprof.runtimes.cpython.placement import NativeStack, Places, place_frames, place_runs
from tidprof.runtimes.cpython.thread_names import ThreadNames
from tidprof.runtimes.reader import Capture, Host, Reader, ThreadId

# Stands for the native frames between Python ones, beyond the end of a walk that was cut.
GAP_FRAME = Frame("[unwalked frames]", CodeKind.NATIVE, Module("[unknown]"), named=False)
_FIRST_WITH_JIT, _FIRST_WITH_TAIL_CALLS = 13, 14


class CPythonReader(Reader):
    kind = RuntimeKind.CPYTHON

    def __init__(self, host: Host, build: Build) -> None:
        self.description = f"CPython {build.version}"
        self.layout = bytes(_layout(build, host.bias))
        self._findings = host.findings
        is_3_10 = build.minor == 10
        self._place = place_frames if is_3_10 else place_runs
        self._functions = Functions(host, is_3_10)
        self._thread_names = ThreadNames(host, build)
        elf, bias = host.module.elf, host.bias
        self._machinery = Machinery(lambda at: elf.holds_code(at - bias, at - bias + 1))
        self._module = host.module
        self._may_make_tail_calls = build.minor >= _FIRST_WITH_TAIL_CALLS
        self._may_have_jit = build.minor >= _FIRST_WITH_JIT

    def refresh(self, now_ns: int) -> None:
        """The layout comes from the file, and all else from the notes."""

    def thread_name(self, thread: ThreadId) -> bytes | None:
        return self._thread_names.find(thread)

    def learn_from(self, dropped_notes: bytes) -> None:
        for code in notes.parse(dropped_notes)[1]:
            self._functions.learn(code)

    def interpret(self, capture: Capture) -> list[Frame]:
        native, words = capture.frames, memoryview(capture.registers).cast("Q")
        states, codes = notes.parse(capture.notes)
        strangers = self._functions.strangers
        for code in codes:
            self._functions.learn(code)
            self._findings.sources.add("cpython")
        roles = self._machinery.roles(native, words[::WORDS_PER_FRAME].tolist())
        stack_pointers = words[1::WORDS_PER_FRAME].tolist()
        may_be_inlined = self._may_make_tail_calls or not any(role.is_loop for role in roles)
        may_be_loop = [may_be_inlined and role.is_in_interpreter for role in roles]
        stack = NativeStack(native, stack_pointers, may_be_loop, bool(capture.cut))
        places = self._place(states, stack)
        frames = self._weave(roles, places, bool(states))
        for index in sorted(places):
            if index >= len(native) and places[index]:
                frames += [GAP_FRAME, *self._functions.frames_at(places[index])]
        # A description is sent again in case it was forgotten, so it must be read again too.
        self.fell_short = bool(codes) or self._functions.strangers != strangers
        return frames

    def _weave(self, roles: list[Role], places: Places, has_notes: bool) -> list[Frame]:
        frames: list[Frame] = []
        trampoline_index, calls_python = -1, False
        for index, role in enumerate(roles):
            if role.is_loop or index in places:
                calls_python = True
                # With -X perf, the loop is called from a trampoline named after the function.
                caller = roles[min(index + 1, len(roles) - 1)].frame
                if caller.module == JIT_MODULE:
                    trampoline_index = index + 1
                    self._functions.omit_start_lines()
                if positions := places.get(index):
                    self._add_run(frames, self._functions.frames_at(positions))
                elif caller.kind is CodeKind.INTERPRETED:
                    frames.append(caller)
                # A leaf may be on its way in or out, and so be running nothing.
                elif positions is None and (index or not has_notes):
                    frames.append(UNKNOWN_FRAME)
            if index != trampoline_index:
                frames.append(role.above_python if calls_python else role.below_python)
        if not calls_python:
            # The loop's entry has no frame of its own, but its handlers show that Python runs.
            handlers = (i for i, f in enumerate(frames) if f.function.startswith(TAIL_CALL))
            if (handler := next(handlers, None)) is not None:
                frames.insert(handler + 1, UNKNOWN_FRAME)
        return frames

    def _add_run(self, frames: list[Frame], run: list[Frame]) -> None:
        """Code that the loop has called and that has no name is the JIT's, for the newest frame."""
        end = len(frames) - (bool(frames) and frames[-1].function.startswith(TAIL_CALL))
        start = end
        while start and frames[start - 1] == UNKNOWN_JIT_FRAME:
            start -= 1
        if start < end and run and self._may_have_jit and self._module.has_text(b"PYTHON_JIT\0"):
            del frames[start:end]
            run[0] = run[0]._replace(kind=CodeKind.JIT, tier="jit")
        frames += run


def _layout(build: Build, bias: int) -> Layout:
    offsets = {name: value for name, value in build.offsets.items() if hasattr(Layout, name)}
    return Layout(
        interpreters=bias + build.runtime + build.offsets["runtime_interpreters"],
        code_type=bias + build.code_type,
        **offsets,
    )
