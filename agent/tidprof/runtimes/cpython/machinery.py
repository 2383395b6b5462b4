"""Tells the native frames that only run Python code from those that do its work."""

import re

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import Frame
from tidprof.runtimes.cpython.placement import LOOP

# A tail-call build has a function for each bytecode, named like this.
TAIL_CALL = "_TAIL_CALL_"
# Functions that only pass a call on, or start the program.
_MACHINERY = re.compile(
    r"_?Py(Eval_(Eval|Vector)|Object_(Call|Vectorcall|FastCall|MakeTpCall)|Vectorcall_"
    r"|Function_Vectorcall|Run_|_(Run|Bytes)?Main)"
    r"|_TAIL_CALL_|(method|cfunction|object)_(vector|va)?call|vectorcall_|slot_tp_call"
    r"|(do_call_core|call_function|gen_send_ex2?|run_mod|run_eval_code_obj|pyrun_file)\b|pymain_"
)


def is_loop(frames: MachineFrame) -> bool:
    return frames[0].is_machinery and frames[0].function.startswith(LOOP)


def is_tail_call(frames: MachineFrame) -> bool:
    return frames[0].function.startswith(TAIL_CALL)


def marked(interpreters_own: Frame) -> Frame:
    """The frame, marked as machinery if all that it does is to pass a call on."""
    is_machinery = _MACHINERY.match(interpreters_own.function)
    return interpreters_own._replace(is_machinery=True) if is_machinery else interpreters_own
