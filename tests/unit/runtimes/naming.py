"""Takes made-up samples through the real `Namer`, with a reader under test."""

from array import array
from types import SimpleNamespace

from tidprof.kernel.records import RawSample
from tidprof.naming.namer import Namer
from tidprof.naming.symbols import Symbols
from tidprof.profile.findings import Findings
from tidprof.runtimes.registry import UNKNOWN
from tidprof.unwind.walk import NO_KEY, Walk


def name_stack(reader, frames, registers, notes, cut=""):
    """`frames` are what symbols call each address. They and the result are from the leaf."""
    program = SimpleNamespace(
        reader=reader, runtime=UNKNOWN, has_code_records=False, unread_interpreters=[]
    )
    namer = Namer(program, Symbols(Findings()), lambda _: True)
    names = {address: frame for (address, _, _), frame in zip(registers, frames, strict=True)}
    namer.addresses.name = lambda address: (names[address], False)
    words = array("Q", [word for each in registers for word in (*each, NO_KEY)]).tobytes()
    sample = RawSample(*[None] * len(RawSample._fields))._replace(time=0)
    stack = namer.name(sample, Walk(words, cut, False, notes), namer.look_up(words))
    return list(reversed(namer.table.pool.unpack(stack).frames))
