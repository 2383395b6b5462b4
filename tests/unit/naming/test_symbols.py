from tidprof.naming.symbols import Symbols
from tidprof.profile.findings import Findings
from tidprof.profile.model import Module


def test_a_frame_keeps_its_symbol_where_that_differs():
    symbols = Symbols(Findings())
    frames = [symbols.named_frame(name, Module("a"), 1) for name in (b"_Z1fv", b"main")]
    symbols.demangler.close()
    assert [(frame.function, frame.symbol) for frame in frames] == [("f()", "_Z1fv"), ("main", "")]
