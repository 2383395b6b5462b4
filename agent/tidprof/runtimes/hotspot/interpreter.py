"""The pieces of the bytecode interpreter, which a JVM generates as it starts."""

from bisect import bisect_right
from typing import NamedTuple

from tidprof.runtimes.hotspot.structs import VmStructs, number, read_text

# It has under 300 pieces in under 200 kB, or thrice that with a debugger's agent.
_MAX_SIZE = 4 << 20
_MAX_CODELETS = 1024
# Once it is whole, the JVM gives back all but a segment of the space that is left.
_MAX_UNUSED = 256
# JDK 8 does not, but its bytecodes come last.
_LAST_BYTECODE = b"_shouldnotreachhere"


class Codelet(NamedTuple):
    """One piece of the interpreter, such as the code for one bytecode."""

    start: int
    description: bytes
    code: bytes


class Interpreter(NamedTuple):
    """Where one JVM's interpreter and its parts are."""

    code: range
    # The part to which no Java method returns.
    running: range
    # The pieces by which methods are entered.
    entries: range
    codelets: list[Codelet]

    def codelet_at(self, pc: int) -> Codelet:
        return self.codelets[bisect_right(self.codelets, pc, key=lambda piece: piece.start) - 1]


def read_interpreter(vm: VmStructs) -> Interpreter | None:
    """None until the JVM has generated all of it."""
    queue = vm.static("AbstractInterpreter::_code")
    start = vm.field(queue, "StubQueue::_stub_buffer")
    size = vm.field(queue, "StubQueue::_queue_end", 4)
    if size > _MAX_SIZE:
        return None
    data, offset = vm.memory.read(start, size), 0
    codelets: list[Codelet] = []
    while offset < len(data) and len(codelets) < _MAX_CODELETS:
        end = offset + number(data, offset + vm("InterpreterCodelet::_size"), 4)
        text = read_text(vm.memory, number(data, offset + vm("InterpreterCodelet::_description")))
        codelets.append(Codelet(start + offset, text, data[offset:end]))
        offset = end

    def span(words: bytes) -> range:
        found = [piece for piece in codelets if words in piece.description]
        return range(found[0].start, found[-1].start + len(found[-1].code)) if found else range(0)

    # share/interpreter/templateInterpreterGenerator.cpp describes the pieces so.
    entries, returns = span(b"method entry point"), span(b"invoke return entry points")
    resumptions = span(b"deoptimization entry points")
    running = range(returns.stop, resumptions.start)
    is_whole = vm.field(queue, "StubQueue::_buffer_limit", 4) - size <= _MAX_UNUSED
    if entries and resumptions and resumptions.start < entries.start:
        running = range(resumptions.stop, start + size)
        is_whole = codelets[-1].description == _LAST_BYTECODE
    if offset != size or not (is_whole and entries and returns and running):
        return None
    return Interpreter(range(start, start + size), running, entries, codelets)
