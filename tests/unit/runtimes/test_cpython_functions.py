from types import SimpleNamespace

from tidprof.runtimes.cpython import functions
from tidprof.runtimes.cpython.notes import Code, Text


def code(fingerprint):
    name, file, lines = (Text(data, len(data), 0, 1) for data in (b"f%d" % fingerprint, b"a", b""))
    return Code(fingerprint, 1, 0, 0, name, file, lines)


def test_a_function_that_still_runs_outlasts_a_stream_of_new_ones(monkeypatch):
    monkeypatch.setattr(functions, "_GENERATION_BYTES", 10_000)
    known = functions.Functions(SimpleNamespace(memory=None), is_3_10=False)
    known.learn(code(1))
    for new in range(2, 100):
        known.learn(code(new))
        names = [known.frames_at(fingerprint, 0)[0].function for fingerprint in (new, 1)]
        assert names == [f"f{new}", "f1"]
    assert known.frames_at(2, 0) is None
