"""Tells the waits for the GIL from a CPython's other waits, with or without its symbols.

The GIL is a mutex and a condition variable (Python/ceval_gil.c). Python's other locks are
semaphores, so no other part of the interpreter waits for either. A library that is linked into the
same file may, but the interpreter reaches those only through pointers to functions.
"""

import re
from functools import cached_property

from tidprof.elf.direct_calls import functions_reached
from tidprof.elf.module import ElfModule
from tidprof.profile.model import Frame

_PRIMITIVE = re.compile(r"_*pthread_(cond_\w*wait|mutex_\w*lock)")
# These are exported in every build, and take or drop the GIL by direct calls.
_ENTRIES = (b"PyEval_RestoreThread", b"PyEval_SaveThread", b"PyEval_AcquireThread")
# A thread gives way to another in these, into which a compiler may have put the GIL's code.
_OWN_NAMES = re.compile(
    r"(take|drop)_gil|_?PyEval_(Restore|Save|Acquire|Release|EvalFrameDefault)"
    r"|_Py_HandlePending|eval_frame_handle_pending|_PyThreadState_(Attach|Detach)"
)
# From 3.13 on the GIL is taken three calls down, and the wait may be in a cold part of that.
_CALLS_DEEP = 5


class GilCode:
    """Knows which of an interpreter's functions take and drop the GIL."""

    def __init__(self, module: ElfModule) -> None:
        self._module = module

    def waits_in(self, caller: Frame, callee: Frame) -> bool:
        """For a frame of the interpreter's own file, and the C library's function that it calls."""
        if not _PRIMITIVE.match(callee.function):
            return False
        if _OWN_NAMES.match(caller.function):
            return True
        return self._module.frames.function_start(caller.address) in self._functions

    @cached_property
    def _functions(self) -> set[int]:
        entries = filter(None, map(self._module.address_of, _ENTRIES))
        return functions_reached(self._module, entries, _CALLS_DEEP)
