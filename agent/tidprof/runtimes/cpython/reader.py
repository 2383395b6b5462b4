"""Puts one process's Python frames among its native ones."""

from tidprof.kernel.abi import WORDS_PER_FRAME, RuntimeKind
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame, Module
from tidprof.runtimes.cpython import notes
from tidprof.runtimes.cpython.builds import Build
from tidprof.runtimes.cpython.functions import UNKNOWN_FRAME, Functions
from tidprof.runtimes.cpython.layout import Layout
from tidprof.runtimes.cpython.machinery import Machinery
from tidprof.runtimes.cpython.placement import Places, place_frames, place_runs
from tidprof.runtimes.reader import Capture, Host, Reader

# Stands for the native frames between Python ones, beyond the end of a walk that was cut.
GAP_FRAME = Frame("[unwalked frames]", CodeKind.NATIVE, Module("[unknown]"), named=False)


class CPythonReader(Reader):
    kind = RuntimeKind.CPYTHON

    def __init__(self, host: Host, build: Build) -> None:
        self.description = f"CPython {build.version}"
        self.layout = bytes(_layout(build, host.bias))
        self._findings = host.findings
        is_3_10 = build.minor == 10
        self._place = place_frames if is_3_10 else place_runs
        self._functions = Functions(host, is_3_10)
        self._machinery = Machinery()

    def refresh(self, now_ns: int) -> None:
        """The layout comes from the file, and all else from the notes."""

    def interpret(self, capture: Capture) -> list[Frame]:
        native, words = capture.frames, memoryview(capture.registers).cast("Q")
        states, codes = notes.parse(capture.notes)
        strangers = self._functions.strangers
        for code in codes:
            self._functions.learn(code)
            self._findings.sources.add("cpython")
        places = self._place(states, native, words[1::WORDS_PER_FRAME].tolist())
        frames = self._weave(native, words[::WORDS_PER_FRAME].tolist(), places, bool(states))
        for index in sorted(places):
            if index >= len(native) and places[index]:
                frames += [GAP_FRAME, *self._functions.frames_at(places[index])]
        # A description is sent again in case it was forgotten, so it must be read again too.
        self.fell_short = bool(codes) or self._functions.strangers != strangers
        return frames

    def _weave(
        self, native: list[Frame], addresses: list[int], places: Places, has_notes: bool
    ) -> list[Frame]:
        frames: list[Frame] = []
        trampoline_index, calls_python = -1, False
        for index, role in enumerate(self._machinery.roles(native, addresses)):
            if role.is_loop or index in places:
                calls_python = True
                # With -X perf, the loop is called from a trampoline named after the function.
                caller = native[min(index + 1, len(native) - 1)]
                if caller.module == JIT_MODULE:
                    trampoline_index = index + 1
                    self._functions.omit_start_lines()
                if positions := places.get(index):
                    frames += self._functions.frames_at(positions)
                elif caller.kind is CodeKind.INTERPRETED:
                    frames.append(caller)
                # A leaf may be on its way in or out, and so be running nothing.
                elif positions is None and (index or not has_notes):
                    frames.append(UNKNOWN_FRAME)
            if index != trampoline_index:
                frames.append(role.above_python if calls_python else role.below_python)
        return frames


def _layout(build: Build, bias: int) -> Layout:
    offsets = {name: value for name, value in build.offsets.items() if hasattr(Layout, name)}
    return Layout(
        interpreters=bias + build.runtime + build.offsets["runtime_interpreters"],
        code_type=bias + build.code_type,
        **offsets,
    )
