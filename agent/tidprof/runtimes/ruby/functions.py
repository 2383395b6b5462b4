"""The methods and blocks that one Ruby process has been seen to run."""

import re
import struct
from typing import NamedTuple

from tidprof.profile.frame_pool import MachineFrame
from tidprof.profile.model import JIT_MODULE, CodeKind, Frame
from tidprof.profile.text import printable
from tidprof.runtimes.reader import Host
from tidprof.runtimes.ruby.lines import Lines, read_lines
from tidprof.runtimes.ruby.machine import VirtualMachine
from tidprof.runtimes.ruby.objects import Objects
from tidprof.runtimes.ruby.releases import Release
from tidprof.runtimes.scripts.functions import Functions
from tidprof.runtimes.scripts.notes import Description, Text

UNKNOWN_FRAME = Frame("[unknown ruby]", CodeKind.INTERPRETED, JIT_MODULE, named=False)
# `enum ruby_trait`, in bpf/runtimes/ruby.h.
IS_C_FUNCTION, IS_OF_SINGLETON = 1, 2

# What a label may have before its method's name.
_PREFIX = re.compile(r"((block (\(\d+ levels\) )?|rescue |ensure )in )*")
# vm_core.h: a body's number of instructions, where they are, and its label.
_BODY = struct.Struct("<4xIQ64xQ")


class Function(NamedTuple):
    """A method, a block, or the body of a file or a class."""

    # With no line.
    frame: Frame
    lines: Lines = Lines()
    # The address of its C function, if it is one.
    handler: int = 0


class RubyFunctions(Functions[Function]):
    """Names them as the backtraces of Ruby 3.4 do. A place is the word after an instruction."""

    def __init__(
        self, host: Host, release: Release, objects: Objects, machine: VirtualMachine
    ) -> None:
        super().__init__()
        self._memory, self._release = host.memory, release
        self._objects, self._machine = objects, machine
        # The first words of a few sequences: addresses of handlers, in the interpreter's loop.
        self.handlers_seen: list[int] = []

    def _function_from(self, description: Description) -> tuple[Function, int]:
        _, first_line, (address, other, proof, traits), (label, path, class_name) = description
        name = label.decode()
        if traits & IS_C_FUNCTION:
            name = printable(self._objects.name_of_id(other) or b"")
        if not name:
            return Function(UNKNOWN_FRAME), 0
        if (owner := class_name.decode()) and self._is_name_of_class(owner, proof):
            prefix = _PREFIX.match(name)
            at = prefix.end() if prefix else 0
            name = f"{name[:at]}{owner}{'.' if traits & IS_OF_SINGLETON else '#'}{name[at:]}"
        first_line >>= self._release.first_line_shift
        frame = Frame(name, CodeKind.INTERPRETED, JIT_MODULE, 0, path.decode(), max(first_line, 0))
        if traits & IS_C_FUNCTION:
            return Function(frame, handler=address), 0
        lines = self._lines_of(address, other, label)
        return Function(frame, lines), sum(map(len, lines))

    def _frames_in(self, function: Function, place: int) -> MachineFrame:
        frame, lines, _ = function
        return (frame._replace(line=lines.at(place - 1)) if place > 0 else frame,)

    def _is_name_of_class(self, name: str, proof: int) -> bool:
        """A class with no name of its own may have a temporary one, which holds its address."""
        if name.startswith("#<"):
            return False
        if self._release.class_name:
            return True
        if self._release.thread_native:
            proof = self._machine.id_of_variable(*divmod(proof, 1 << 32))
        return self._objects.name_of_id(proof) == b"__classpath__"

    def _lines_of(self, body: int, instructions: int, label: Text) -> Lines:
        """They are read after the sample, and count only if the body is still the one it saw."""
        before = self._memory.read(body, _BODY.size)
        count, _, _ = _BODY.unpack(before.ljust(_BODY.size, b"\0"))
        lines = read_lines(self._memory, body + self._release.body_line_table, count)
        first_handler = self._memory.word(instructions)
        _, address, name = _BODY.unpack(
            self._memory.read(body, _BODY.size).ljust(_BODY.size, b"\0")
        )
        if address != instructions or not (self._objects.string(name) or b"").startswith(
            label.data
        ):
            return Lines()
        self.handlers_seen[:] = [*self.handlers_seen[-7:], first_handler]
        return lines
