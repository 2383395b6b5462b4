"""Tells the native frames that only run Python code from those that do its work."""

import re
from collections.abc import Callable
from typing import NamedTuple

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
# Several times the addresses that a large program keeps hot.
_MAX_ADDRESSES = 16384


class Role(NamedTuple):
    frame: Frame
    is_in_interpreter: bool
    is_loop: bool
    # How it is shown on the way to a Python frame, and after the last one.
    above_python: Frame
    below_python: Frame


class Machinery:
    def __init__(self, is_in_interpreter: Callable[[int], bool]) -> None:
        self._is_in_interpreter = is_in_interpreter
        self._roles: dict[int, Role] = {}

    def roles(self, frames: list[Frame], addresses: list[int]) -> list[Role]:
        known = self._roles.get
        return [
            role if (role := known(address)) and role.frame is frame else self._add(address, frame)
            for address, frame in zip(addresses, frames, strict=True)
        ]

    def _add(self, address: int, frame: Frame) -> Role:
        role = Role(frame, False, False, frame, frame)
        if self._is_in_interpreter(address):
            marked = frame._replace(is_machinery=True)
            if _MACHINERY.match(frame.function):
                role = Role(frame, True, frame.function.startswith(LOOP), marked, marked)
            else:
                role = Role(frame, True, False, frame if frame.named else marked, frame)
        if len(self._roles) >= _MAX_ADDRESSES:
            self._roles.clear()
        self._roles[address] = role
        return role
