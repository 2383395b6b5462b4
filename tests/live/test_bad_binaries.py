"""A bad file or name costs its own names. Totals hold, and nothing false appears."""

import os
import shutil
import struct

import pytest

from tests.live.plugins import PluginHost, is_named, library
from tests.live.recording import assert_share, count, record_cpu_seconds, record_workload, recording
from tests.live.sampled_time import near
from tests.live.test_native_stacks import record_shapes
from tests.live.workloads import build
from tests.unit.elf.programs import parse
from tests.unit.naming.test_demangle import exponential

RATE = 1999


def assert_totals_hold(recorded):
    total = recorded.summary["total"]
    assert total["sampled_cpu_seconds"] in near(total["accounted_cpu_seconds"], recorded.rate)


def spoil_the_magic(path):
    with open(path, "r+b") as file:
        file.write(b"junk")


def spoil_the_section_headers(path):
    with open(path, "r+b") as file:
        (offset,) = struct.unpack_from("Q", file.read(64), 40)
        size = file.seek(0, os.SEEK_END) - file.seek(offset)
        file.write(b"\xff" * size)


@pytest.mark.parametrize("spoil", [spoil_the_magic, spoil_the_section_headers])
def test_a_corrupt_library(tmp_path, spoil):
    path = shutil.copy(library("one"), tmp_path / "plugin.so")
    with PluginHost() as host:
        host.start("one", 60_000, path)
        spoil(path)
        recorded = record_cpu_seconds(host.pid, 1, "-p", host.pid, rate=RATE)

    assert_share(recorded.lines, lambda line: line.user_leaf.startswith("[plugin.so+"), 0.94)
    assert_share(recorded.lines, lambda line: line.cut or line.holds("_start", "main"), 1)
    assert_totals_hold(recorded)


@pytest.mark.parametrize("is_open", [False, True], ids=["before", "while it is read"])
def test_a_library_that_loses_its_end(tmp_path, is_open):
    path = shutil.copy(library("one"), tmp_path / "plugin.so")
    # The symbols follow all that is loaded, so the process itself goes on.
    kept = parse(path).section(".symtab").offset + 100
    with PluginHost() as host:
        host.start("one", 1000, path)
        if not is_open:
            os.truncate(path, kept)
        with recording("-p", host.pid, rate=RATE) as recorded:
            host.await_json()
            os.truncate(path, kept)
            host.run("two", 1000, library("two"))
            host.end()

    for line in recorded.of_thread("one"):
        assert {frame for frame in line.frames if frame.endswith("_work")} <= {"one_work"}
    assert is_open or not count(recorded.lines, lambda line: "one_work" in line.frames)
    assert_share(recorded.of_thread("two"), is_named, 0.98)
    assert_totals_hold(recorded)


@pytest.mark.parametrize(
    "name",
    ["_Z100000" + "x" * 100_000 + "v", exponential(36).decode()],
    ids=["long", "exponential"],
)
def test_a_monstrous_symbol(name):
    program = build("lives.c", f"-DWORK={name}")
    recorded = record_workload([program, "orphan", 700, "late"], rate=RATE)

    def is_given_up_on(line):
        return not line.cut and line.holds("survive") and line.frames[-1][:2] == "_Z"

    assert_share(recorded.lines, is_given_up_on, 0.88)
    assert max(len(frame) for line in recorded.lines for frame in line.frames) < 10_000
    assert_totals_hold(recorded)


def test_generated_code_with_no_map():
    recorded = record_shapes({"generated": ["generated"]}, seconds=1)

    assert "Its generated code has no names" in recorded.tidprof.stderr
    assert_totals_hold(recorded)


def test_a_32_bit_process():
    program = build("thirty_two.c", "-m32", "-static", "-nostdlib", "-fno-pie", "-no-pie")
    recorded = record_workload([program], rate=RATE)

    assert_share(recorded.lines, lambda x: (x.cut, x.user_frames) == ("32_bit", ("_start",)), 0.98)
    assert "thirty_two: It is a 32-bit process" in recorded.tidprof.stderr
    assert_totals_hold(recorded)
