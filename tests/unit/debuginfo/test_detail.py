"""Which files are read, and what a bad one costs."""

import os
import random
import shutil
import signal

import pytest

from tests.unit.debuginfo.detailed import (
    Sampled,
    code_addresses,
    compile_workload,
    names,
    split_off_debug_file,
)
from tests.unit.elf.programs import parse, patch, run
from tidprof.debuginfo import detail, reader
from tidprof.debuginfo.expansion import join_chains
from tidprof.profile.model import CodeKind, Frame, Module

DEEPEST = ("work", "blend", "stir")


@pytest.fixture
def program(tmp_path):
    return compile_workload(tmp_path, "inlined.c")


def work_in(program):
    return code_addresses(program, "^work$")


def test_stacks_and_timeline_agree_and_keep_their_weights(program):
    addresses = work_in(program)
    sampled = Sampled().sample(program, addresses + addresses[:5])
    assert DEEPEST in names(sampled.finish())
    profile = sampled.profile
    assert {stack for _, stack in profile.stacks} == {tick.stack for tick in profile.timeline}
    assert sum(weight.samples for weight in profile.stacks.values()) == len(addresses) + 5
    assert "dwarf" in sampled.findings.sources


def test_what_is_inlined_into_an_interpreters_loop_comes_after_the_frames_that_it_runs():
    def native(*functions):
        return tuple(
            Frame(name, CodeKind.NATIVE, Module("python"), inlined=n > 0, is_machinery=True)
            for n, name in enumerate(functions)
        )

    def script(name):
        return (Frame(name, CodeKind.INTERPRETED, Module("[jit]")),)

    chains = [
        *(native("call", "enter"), native("loop", "do_call"), script("outer"), script("inner")),
        *(native("loop", "release", "decrement"), script("callback")),
    ]
    assert [frame.function for frame in join_chains(chains)] == [
        *("call", "enter", "loop", "outer", "inner", "do_call"),
        *("loop", "callback", "release", "decrement"),
    ]


def test_nothing_is_kept_unless_asked_for(program):
    sampled = Sampled()
    sampled.symbols.kept = None
    assert names(sampled.sample(program, work_in(program)).finish()) == {("work",)}


def test_a_file_without_debug_information_is_no_problem(tmp_path):
    program = compile_workload(tmp_path, "inlined.c", "-g0")
    sampled = Sampled().sample(program, work_in(program))
    assert names(sampled.finish()) == {("work",)}
    assert not sampled.findings.problems


def test_a_deleted_file_is_still_read(program):
    sampled = Sampled().sample(program, work_in(program))
    program.unlink()
    program.write_text("another file")
    assert DEEPEST in names(sampled.finish())


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_file_overwritten_in_place_is_not_believed(tmp_path, build_id):
    flag = f"-Wl,--build-id={build_id}"
    other = compile_workload(tmp_path, "inlined.c", flag, "-O1").read_bytes()
    program = compile_workload(tmp_path, "inlined.c", flag)
    sampled = Sampled().sample(program, work_in(program))
    program.write_bytes(other)
    assert names(sampled.finish()) == {("work",)}
    assert "changed during the recording" in sampled.findings.notes[0]


def test_two_builds_at_one_path_without_build_ids_are_not_mixed_up(tmp_path):
    sampled = Sampled()
    for level in ("-O1", "-O2"):
        program = compile_workload(tmp_path, "inlined.c", "-Wl,--build-id=none", level)
        sampled.sample(program, work_in(program))
        program.unlink()
    assert names(sampled.finish()) == {("work",)}


def test_a_compressed_debug_file_inside_another_root(tmp_path, program):
    addresses, build_id = work_in(program), parse(program).build_id
    debug_file = tmp_path / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    split_off_debug_file(program, debug_file, "--compress-debug-sections=zlib")
    assert DEEPEST in names(Sampled(tmp_path).sample("/inlined", addresses).finish())


def test_dwarf_names_a_function_whose_symbol_is_gone(program):
    addresses = work_in(program)
    run("strip", "--strip-symbol=work", "--keep-section=.debug_*", program)
    chains = Sampled().sample(program, addresses).finish()
    assert DEEPEST in names(chains)
    assert all(chain[0].named for chain in chains)


def test_split_dwarf_gives_lines_but_no_inlined_frames(tmp_path):
    whole = compile_workload(tmp_path, "inlined.c")
    addresses = code_addresses(whole, "^work$")
    expected = Sampled().sample(whole, addresses).finish()
    split = compile_workload(tmp_path, "inlined.c", "-gsplit-dwarf")
    chains = Sampled().sample(split, addresses).finish()
    assert names(chains) == {("work",)}
    places = [(chain[-1].file, chain[-1].line) for chain in chains]
    assert places == [(chain[-1].file, chain[-1].line) for chain in expected]


def test_a_dwz_supplement_is_used_only_if_it_matches(tmp_path):
    program = compile_workload(tmp_path, "inlined_scopes.cpp")
    addresses = code_addresses(program, "^_Z4work")
    expected = Sampled().sample(program, addresses).finish()
    twin, shared = shutil.copy(program, tmp_path / "twin"), tmp_path / "shared.debug"
    run("dwz", "-m", shared, program, twin)
    assert Sampled().sample(program, addresses).finish() == expected
    shutil.copy(twin, shared)
    sampled = Sampled().sample(program, addresses)
    assert all(len(chain) == 1 for chain in sampled.finish())
    assert "dwz file" in sampled.findings.notes[0]


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line", ".debug_str"])
def test_corruption_costs_only_that_module(tmp_path, program, section):
    addresses, where = work_in(program), parse(program).section(section)
    sampled, chance = Sampled().sample(program, addresses), random.Random(section)
    for number in range(4):
        bad = shutil.copy(program, tmp_path / f"bad{number}")
        patch(bad, parse(bad).section(".note.gnu.build-id").offset + 16, chance.randbytes(8))
        for _ in range(4**number):
            patch(bad, where.offset + chance.randrange(where.size), chance.randbytes(1))
        sampled.sample(bad, addresses)
    chains = sampled.finish()
    assert DEEPEST in names(chains[: len(addresses)])
    assert {chain[0].function for chain in chains} == {"work"}


def test_huge_dwarf_costs_only_that_module(tmp_path, program, monkeypatch):
    monkeypatch.setattr(reader, "MAX_MEMORY_BYTES", 32 << 20)
    huge = tmp_path / "huge"
    with open(tmp_path / "info", "wb") as info:
        info.write(parse(program).section_data(parse(program).section(".debug_info")))
        info.truncate(64 << 20)
    run("objcopy", f"--update-section=.debug_info={info.name}", program, huge)
    run("objcopy", "--compress-debug-sections=zlib", huge)
    addresses = work_in(program)
    sampled = Sampled().sample(huge, addresses).sample(program, addresses)
    chains = sampled.finish()
    assert names(chains[: len(addresses)]) == {("work",)}
    assert DEEPEST in names(chains[len(addresses) :])
    assert sampled.findings.problems == {"no_source_detail": 1}
    monkeypatch.undo()
    assert DEEPEST in names(Sampled().sample(huge, addresses).finish())


def test_running_out_of_time_is_reported(program, monkeypatch):
    monkeypatch.setattr(reader, "MAX_SECONDS", 1e-4)
    sampled = Sampled().sample(program, work_in(program))
    assert names(sampled.finish()) == {("work",)}
    assert "needs more than" in sampled.findings.notes[0]


def test_ctrl_c_keeps_what_has_been_read(tmp_path, program, monkeypatch):
    addresses, calls = work_in(program), []

    def interrupted_at_the_second(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return reader.read_dwarf(*arguments)

    monkeypatch.setattr(detail, "read_dwarf", interrupted_at_the_second)
    later = shutil.copy(program, tmp_path / "later")
    sampled = Sampled().sample(program, addresses).sample(later, addresses)
    chains = sampled.finish()
    assert DEEPEST in names(chains[: len(addresses)])
    assert names(chains[len(addresses) :]) == {("work",)}
    assert "interrupted" in sampled.findings.notes[0]
