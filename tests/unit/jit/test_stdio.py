"""Unflushed records, read from real glibc streams: this process's own, and node's."""

import ctypes
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.live.tools import default_node
from tests.unit.jit.producers import SECOND, Target, header, load, unwind
from tidprof.jit.code_map import CodeMap
from tidprof.jit.jitdump.stdio import StdioBuffer
from tidprof.process.files import OpenFile
from tidprof.process.memory import ProcessMemory
from tidprof.profile.findings import Findings

libc = ctypes.CDLL("libc.so.6")
libc.fopen.restype = ctypes.c_void_p
STREAMS = ctypes.addressof(ctypes.c_void_p.in_dll(libc, "_IO_list_all"))

REUSE = """
const reports = [];
for (let round = 0; round < 12; round++) {
  let f = new Function(`return function round${round}(n) { return n * ${round + 3} + 1 }`)();
  %PrepareFunctionForOptimization(f); f(1); f(2);
  %OptimizeFunctionOnNextCall(f); f(3);
  reports.push(String(process.hrtime.bigint()));
  f = null; gc(); gc();
}
console.log(JSON.stringify(reports));
process.stdin.resume();
"""


class Stream:
    def __init__(self, path):
        self._file = ctypes.c_void_p(libc.fopen(bytes(path), b"w"))

    def write(self, *pieces):
        data = b"".join(pieces)
        libc.fwrite(data, ctypes.c_size_t(1), ctypes.c_size_t(len(data)), self._file)

    def flush(self):
        libc.fflush(self._file)

    def close(self):
        libc.fclose(self._file)

    @property
    def fd(self):
        return libc.fileno(self._file)


@pytest.fixture
def buffered(tmp_path):
    target = Target(tmp_path, ProcessMemory(os.getpid()))
    stream = Stream(target.dump_path)
    target.begin_dump(head=b"", is_direct=False)
    target.code_map.set_stdio_list(STREAMS)
    stream.write(header())
    yield target, stream
    stream.close()


def test_records_are_read_before_across_and_after_flushes(buffered):
    target, stream = buffered
    for number in range(1, 80):
        now = number * SECOND // 10
        stream.write(unwind(now, number + 8), load(now, 0x1000, b"f%d" % number))
        target.refresh(now + SECOND // 20)
        assert target.code_map.is_settled(now + 1)
        assert target.name(now + 1, 0x1010) == b"f%d" % number
        assert target.frame_size(now + 1, 0x1010) == number + 8
    assert target.dump_path.stat().st_size > 0
    assert not target.findings.problems


@pytest.mark.parametrize(("is_flushed", "last_name"), [(True, b"f"), (False, None)])
def test_what_was_seen_in_the_buffer_survives_a_crash(buffered, is_flushed, last_name):
    target, stream = buffered
    stream.write(load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    if is_flushed:
        stream.flush()
    target.memory.close()
    target.refresh(4 * SECOND)
    target.code_map.finish()
    assert [target.name(at * SECOND, 0x1000) for at in (2, 3)] == [b"f", last_name]


def watch(target, memory):
    return StdioBuffer(os.getpid(), OpenFile(os.open(target.dump_path, 0)), memory, STREAMS)


@pytest.mark.parametrize("written", [16, 40])
def test_bytes_that_a_flush_under_way_has_written_are_not_taken_twice(buffered, written):
    target, stream = buffered
    if written == len(header()):
        os.write(stream.fd, header())
    else:
        os.pwrite(stream.fd, header()[:written], 0)
    assert watch(target, target.memory).peek(written, SECOND) is None


@pytest.mark.parametrize("moment", range(1, 10))
def test_a_flush_at_any_moment_of_a_peek_gives_no_false_bytes(buffered, moment):
    target, stream = buffered

    class FlushingMemory:
        reads = 0

        def read(self, address, size):
            self.reads += 1
            if self.reads == moment:
                stream.flush()
                stream.write(b"x" * 100)
            return target.memory.read(address, size)

    memory = FlushingMemory()
    tail = watch(target, memory).peek(0, SECOND)
    assert tail == (None if memory.reads >= moment else header())


def libc_start(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return next(int(line.partition("-")[0], 16) for line in lines if "/libc.so" in line)


def test_node_reusing_one_address_is_named_while_it_sits_idle(tmp_path):
    flags = ["--perf-prof", "--expose-gc", "--allow-natives-syntax", "--no-compilation-cache"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = time.time_ns()
    command = [default_node(), *flags, "-e", REUSE]
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as node:
        times = [int(text) for text in json.loads(node.stdout.readline())]
        path, memory = tmp_path / f"jit-{node.pid}.dump", ProcessMemory(node.pid)
        code_map = CodeMap(node.pid, node.pid, frozenset(), None, memory, started, Findings())
        code_map.add_jitdump(bytes(path), OpenFile(os.open(path, os.O_RDONLY)))
        code_map.set_stdio_list(STREAMS - libc_start("self") + libc_start(node.pid))
        idle_since = time.monotonic_ns()
        while not code_map.is_settled(idle_since):
            assert time.monotonic_ns() < idle_since + 60 * SECOND
            time.sleep(0.01)
            code_map.refresh(time.monotonic_ns())
        flushed = path.stat().st_size
    dump = path.read_bytes()
    assert flushed < len(dump)
    addresses = set()
    for number, time_ns in enumerate(times):
        name_at = dump.index(b"JS:*round%d " % number)
        address = int.from_bytes(dump[name_at - 24 : name_at - 16], "little")
        addresses.add(address)
        code_map.advance(time_ns, None)
        assert code_map.find(address + 8).name.startswith(b"JS:*round%d " % number)
    assert len(addresses) < len(times)
