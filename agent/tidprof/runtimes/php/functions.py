"""The PHP functions that one process has been seen to run."""

from typing import NamedTuple

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame
from tidprof.runtimes.scripts.functions import Functions
from tidprof.runtimes.scripts.notes import Description

UNKNOWN_FRAME = Frame("[unknown php]", CodeKind.INTERPRETED, JIT_MODULE, named=False)
_TOP_LEVEL, _CLOSURE = "{main}", "{closure}"


class Function(NamedTuple):
    """A function, a method, or the code at the top of a file."""

    # With no line.
    frame: Frame
    # The address of its C function, if it is an internal one.
    handler: int


class PhpFunctions(Functions[Function]):
    """Makes functions of BPF's descriptions. A place is a line."""

    def _function_from(self, description: Description) -> tuple[Function, int]:
        _, first_line, (handler, *_), (name_text, file, class_text) = description
        name = name_text.decode()
        if not name and (name_text.size or handler):
            return Function(UNKNOWN_FRAME, 0), 0
        # From 8.4 on a closure's name says where it is, as the frame does anyway.
        if name.startswith("{closure") or name.endswith(_CLOSURE):
            name = _CLOSURE
        # An anonymous class's name goes on, after a zero byte, with where it is.
        if name and (owner := class_text.up_to_zero().decode()):
            name = f"{owner}::{name}"
        frame = Frame(name or _TOP_LEVEL, CodeKind.INTERPRETED, JIT_MODULE, 0, file.decode())
        return Function(frame._replace(start_line=max(first_line, 0)), handler), 0

    def _frames_in(self, function: Function, place: int) -> MachineFrame:
        return (function.frame._replace(line=max(place, 0)),)
