"""Names of native code, from each source, and never from a neighbour."""

import lzma
import re
import shutil
import subprocess

import pytest

from tests.live.recording import assert_share, record_workload, recording
from tests.live.running import Running
from tests.live.workloads import build

LEAF = "geometry::Mesh<long>::refine(long)"
CHAIN = ("main", "local_function", "demo::parser::run", "demo::lexer::scan", LEAF)


@pytest.fixture
def program(tmp_path):
    return shutil.copy(build("names.cpp"), tmp_path / "names")


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def leave_alone(program):
    pass


def move_symbols_to_a_debuglink(program):
    run("objcopy", "--only-keep-debug", program, f"{program}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)


def move_symbols_to_minidebuginfo(program):
    packed = program.with_suffix(".xz")
    run("objcopy", "--only-keep-debug", program, packed)
    packed.write_bytes(lzma.compress(packed.read_bytes()))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={packed}", program)


@pytest.mark.parametrize(
    ("prepare", "source"),
    [
        (leave_alone, "symtab"),
        (move_symbols_to_a_debuglink, "debug_file"),
        (move_symbols_to_minidebuginfo, "minidebuginfo"),
    ],
)
def test_demangled_names(program, prepare, source):
    prepare(program)
    recorded = record_workload([program])

    assert_share(recorded.lines, lambda line: line.user_frames[-5:] == CHAIN, 0.99)
    # libc is stripped, so this local function's name comes from the file under its build id.
    assert_share(recorded.lines, lambda line: "__libc_start_call_main" in line.frames, 0.99)
    assert {source, "debug_file"} <= set(recorded.summary["sources"])


def test_stripped_functions_go_by_their_offsets(program):
    address = re.search(r"0*(\w+) t local_function", run("nm", program))[1]
    run("strip", program)
    recorded = record_workload([program])

    assert_share(recorded.lines, lambda line: f"[names+0x{address}]" in line.frames, 0.99)
    assert recorded.summary["total"]["unnamed_frames"] > recorded.summary["total"]["samples"] * 5
    assert "Hot functions in names have no names" in recorded.tidprof.stderr


def test_exported_functions_of_a_stripped_program(tmp_path):
    program = shutil.copy(build("names.cpp", "-rdynamic", "-s"), tmp_path / "names")
    recorded = record_workload([program])

    assert_share(recorded.lines, lambda line: line.user_frames[-3:] == CHAIN[-3:], 0.99)
    assert_share(recorded.lines, lambda line: "[names+0x" in "".join(line.user_frames[-4:]), 0.99)
    assert "dynsym" in recorded.summary["sources"]


def test_a_program_replaced_while_it_runs_keeps_its_own_names(program):
    with Running(program) as workload:
        workload.await_line("ready")
        program.unlink()
        shutil.copy(build("shapes.c"), program)
        with recording("-p", workload.pid) as recorded:
            workload.send()

    assert_share(recorded.lines, lambda line: line.user_frames[-5:] == CHAIN, 0.99)


def test_kernel_frames_follow_user_frames():
    recorded = record_workload([build("shapes.c"), "system_calls", 1])

    chain = ("main", "system_calls", "read", "do_syscall_64_[k]", "vfs_read_[k]")
    assert_share(recorded.lines, lambda line: line.holds(*chain), 0.42)
    assert "kallsyms" in recorded.summary["sources"]
