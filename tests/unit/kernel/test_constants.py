"""What the loader fills in, so that one compiled program fits every kernel."""

import struct
from types import SimpleNamespace

import pytest

from tidprof.errors import TidprofError
from tidprof.kernel import abi
from tidprof.kernel.loading import constants
from tidprof.kernel.loading.btf import Layout
from tidprof.kernel.loading.compiler import BpfProgram, Compiled
from tidprof.kernel.loading.loader import link

KERNEL = SimpleNamespace(layouts=lambda _: {"task": Layout(96, {"pid": 8, "__state": 0})})


def wide_load(value, source=0):
    return struct.pack("BB2xI4xI", 0x18, source << 4 | 1, value & 0xFFFFFFFF, value >> 32)


def test_only_a_member_that_the_source_asks_about_may_be_missing():
    source = """/* OFFSET_in__comment */ OFFSET_task__pid OFFSET_task____state SIZE_task SIZE_gone
        HAS_task__pid HAS_task__rare OFFSET_task__rare OFFSET_task__needed HAS_LINK_REGISTER"""

    assert constants.read_from_btf(KERNEL, constants.names_in(source)) == {
        "OFFSET_task__pid": 8,
        "OFFSET_task____state": 0,
        "SIZE_task": 96,
        "HAS_task__pid": 1,
        "HAS_task__rare": 0,
        "OFFSET_task__rare": 0,
    }


def test_linking_fills_in_constants_and_maps_and_nothing_else():
    code = wide_load(abi.LOAD_MARK << 32 | 1) + wide_load(5, source=1) + wide_load(5)
    names = ["OFFSET_task__needed", "LOADED_BOOT_OFFSET"]
    compiled = Compiled({"p": BpfProgram(code, {5: "m"})}, {}, names)

    linked = link(compiled, "p", {"m": 9}, {"LOADED_BOOT_OFFSET": -2})

    assert linked == wide_load(2**64 - 2) + wide_load(9, source=1) + wide_load(5)


def test_a_missing_member_is_named():
    program = BpfProgram(wide_load(abi.LOAD_MARK << 32), {})

    with pytest.raises(TidprofError, match=r"this kernel has no task\.__state"):
        link(Compiled({"p": program}, {}, ["OFFSET_task____state"]), "p", {}, {})
