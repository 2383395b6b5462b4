from types import SimpleNamespace

from tidprof.runtimes.cpython import lines
from tidprof.runtimes.cpython.functions import PythonFunctions
from tidprof.runtimes.scripts import functions
from tidprof.runtimes.scripts.notes import Description, Text

HOST = SimpleNamespace(memory=SimpleNamespace(read=lambda address, size: b""))


def code(fingerprint, table=b"", table_size=0):
    name, file = (Text(data, len(data), 0, 1) for data in (b"f%d" % fingerprint, b"a"))
    return Description(fingerprint, 1, (0, 0), [name, file, Text(table, table_size, 0, 1)])


def test_a_function_that_still_runs_outlasts_a_stream_of_new_ones(monkeypatch):
    monkeypatch.setattr(functions, "GENERATION_BYTES", 10_000)
    known = PythonFunctions(HOST, lines.parse_locations, None)
    known.learn(code(1))
    for new in range(2, 100):
        known.learn(code(new))
        names = [known.frames_at(fingerprint, 0)[0].function for fingerprint in (new, 1)]
        assert names == [f"f{new}", "f1"]
    assert known.frames_at(2, 0) is None


def test_the_last_line_of_an_old_table_that_was_cut_does_not_cover_the_rest():
    known = PythonFunctions(HOST, lines.parse_line_starts, None)
    known.learn(code(1, b"\x04\x01\x04\x01", 4))
    known.learn(code(2, b"\x04\x01\x04\x01", 600))

    assert [known.frames_at(1, at)[0].line for at in (0, 4, 80)] == [1, 2, 3]
    assert [known.frames_at(2, at)[0].line for at in (0, 4, 80)] == [1, 2, 0]
