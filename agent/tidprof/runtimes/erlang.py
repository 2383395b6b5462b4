"""Erlang's BEAM, with its JIT."""

from tidprof.profile.cuts import Cut
from tidprof.profile.model import CodeKind, Stack
from tidprof.runtimes.runtime import CodeName, Invocation, Runtime, Situation

_SCHEDULER_LOOP = "global::process_main"
_PROCESS_ROOT = "erts_beamasm:normal_exit/0"


class Erlang(Runtime):
    """Recognises BEAM, and knows how its JIT's code keeps its stacks."""

    name = "Erlang"
    marker_symbols = (b"etp_erts_version",)
    has_own_stacks = True
    registers_elf = False

    def keeps_frame_pointer(self, situation: Situation) -> bool:
        invocation = situation.invocation
        # erl's +JPperf reaches the emulator with a minus. "no_fp" switches frame pointers off.
        return invocation.mentions(b"-JPperf") and not invocation.mentions(b"no_fp")

    def can_be_inferred(self, invocation: Invocation) -> bool:
        return False

    def split_name(self, raw: bytes) -> CodeName:
        return CodeName(raw.removeprefix(b"$").removesuffix(b"-CodeInfoPrologue"))

    def amend(self, stack: Stack) -> Stack:
        frames = stack.frames
        # In the scheduler, the frame pointer is left over from the last process that ran.
        for index, frame in enumerate(frames):
            if frame.function == _SCHEDULER_LOOP:
                return Stack(frames[index:], Cut.NO_UNWIND_INFO.value, stack.used_frame_pointer)
        if not frames or frames[0].kind is not CodeKind.JIT:
            return stack
        is_whole = frames[0].function == _PROCESS_ROOT
        cut = "" if is_whole else stack.cut or Cut.NO_UNWIND_INFO.value
        return Stack(frames, cut, stack.used_frame_pointer)

    def advice(self, situation: Situation) -> str:
        if situation.sources:
            return ""
        return "Start Erlang with +JPperf true for names and whole stacks."
