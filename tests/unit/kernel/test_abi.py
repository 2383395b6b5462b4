import ctypes
import enum
import re

import pytest

from tests.unit.c_layout import BPF, assert_claims, c_name, layout_claims
from tidprof.kernel import abi

HEADER = (BPF / "abi.h").read_text()
STRUCTS = {
    c_name(name): value
    for name, value in vars(abi).items()
    if isinstance(value, type) and ctypes.Structure in value.__bases__
}
ENUMS = {
    c_name(name): value
    for name, value in vars(abi).items()
    if isinstance(value, type) and enum.IntEnum in value.__bases__
}


def test_both_sides_have_the_same_structs():
    assert set(STRUCTS) == set(re.findall(r"^struct (\w+) {", HEADER, re.M))


def test_layouts():
    assert_claims(claim for item in STRUCTS.items() for claim in layout_claims(*item))


def test_constants():
    assert_claims(f"{name} == {value}" for name, value in vars(abi).items() if name.isupper())


def test_enums():
    assert_claims(
        f"{name.removesuffix('_kind').upper()}_{member.name} == {member.value}"
        for name, members in ENUMS.items()
        for member in members
    )


def test_a_difference_is_noticed():
    class Swapped(ctypes.Structure):
        _fields_ = (("index", ctypes.c_uint32), ("module", ctypes.c_uint32))

    with pytest.raises(AssertionError, match="offsetof"):
        assert_claims(layout_claims("chunk_key", Swapped))
