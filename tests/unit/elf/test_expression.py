import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidprof.elf.expression import ExpressionError, evaluate

MEMORY = {0x1008: 0x1122334455667788}
# What linkers write for a PLT: the stack is one word deeper from byte 11 of each stub.
PLT = "7708 8000 3f 1a 3b 2a 33 24 22"


def value_of(program, pc=0, initial=None):
    registers = {7: 0x1000, 16: pc, 40: 5}
    return evaluate(bytes.fromhex(program), registers.__getitem__, MEMORY.__getitem__, initial)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("7708 06", 0x1122334455667788),
        ("7708 9402", 0x7788),
        ("7778", 0xFF8),
        ("92 28 7f", 4),
        ("08ff", 255),
        ("09ff", -1),
        ("0b feff", -2),
        ("0c 01000080", 0x80000001),
        ("0f fdffffffffffffff", -3),
        ("10 8001", 128),
        ("11 807f", -128),
        ("35 12 1e", 25),
        ("31 32 13", 1),
        ("31 32 14", 1),
        ("31 32 33 1502", 1),
        ("31 33 16 1c", 2),
        ("31 32 33 17", 2),
        ("31 32 33 17 13 13", 3),
        ("09f9 32 1b", -3),
        ("37 34 1d", 3),
        ("09f9 19", 7),
        ("37 1f", -7),
        ("30 20", -1),
        ("35 33 21", 7),
        ("35 33 27", 6),
        ("35 2303 96", 8),
        ("09f8 31 26", -4),
        ("09f8 083c 25", 15),
        ("31 09ff 24", 0),
        ("09ff 30 2d", 1),
        ("09ff 30 2b", 0),
        ("31 31 2c", 1),
        ("31 31 29", 1),
        ("31 31 2e", 0),
        ("35 31 280100 36", 5),
        ("35 30 280100 36", 6),
        ("35 2f0100 36", 5),
    ],
)
def test_operations(program, expected):
    assert value_of(program) == expected % (1 << 64)


def test_plt_expression():
    assert [value_of(PLT, pc) for pc in (0x40A, 0x40B)] == [0x1008, 0x1010]


def test_initial_value():
    assert value_of("38 1c", initial=100) == 92


@pytest.mark.parametrize(
    "program", ["", "22", "31 30 1b", "31 30 1d", "2f fdff", "31 2f 1000", "0c 01", "50", "31 9409"]
)
def test_bad_programs(program):
    with pytest.raises(ExpressionError):
        value_of(program)


@pytest.mark.parametrize("program", ["7000", "30 06"])
def test_errors_of_the_callbacks_pass_through(program):
    with pytest.raises(KeyError):
        value_of(program)


@given(st.lists(st.integers(0, 0x35) | st.integers(0, 255), max_size=12).map(bytes))
def test_any_program_gives_a_word_or_an_expression_error(program):
    try:
        value = evaluate(b"\x31\x32\x33" + program, lambda number: number, lambda at: at ^ 5)
    except ExpressionError:
        return
    assert 0 <= value < 1 << 64
