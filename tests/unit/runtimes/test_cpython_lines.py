import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.runtimes.test_cpython_builds import VERSIONS, python
from tidprof.runtimes.cpython.lines import parser_for

SCRIPT = """
import argparse, dis, json
def ranges(code):
    if hasattr(code, "co_lines"):
        return code.co_linetable.hex(), list(code.co_lines())
    starts = [*dis.findlinestarts(code), (len(code.co_code), 0)]
    return code.co_lnotab.hex(), [(a, b, line) for (a, line), (b, _) in zip(starts, starts[1:])]
def walk(code):
    yield (code.co_firstlineno, *ranges(code))
    for constant in code.co_consts:
        if hasattr(constant, "co_code"):
            yield from walk(constant)
source = open(argparse.__file__).read() + "def far():\\n for x in y:" + "\\n" * 5000 + "  x()"
print(json.dumps(list(walk(compile(source, "a.py", "exec")))))
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_lines_are_those_that_the_interpreter_gives(version):
    parse = parser_for(int(version[2:]))
    codes = json.loads(subprocess.check_output([python(version), "-c", SCRIPT]))

    assert len(codes) > 100
    for first_line, digits, ranges in codes:
        table = bytes.fromhex(digits)
        whole, cut = parse(table), parse(table[: len(table) // 2])
        for start, end, line in ranges:
            for offset in range(start, end, 2):
                assert whole.at(offset, first_line) == (line or 0)
                assert cut.at(offset, first_line) in (0, line) or not cut.is_before_last(offset)


@given(st.binary(max_size=200), st.integers(0, 1 << 31))
def test_any_table_gives_a_line_that_fits_the_formats(table, offset):
    for parse in map(parser_for, (9, 10, 11)):
        assert 0 <= parse(table).at(offset, 1) < 1 << 31
