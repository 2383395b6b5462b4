import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.jit.producers import MS, SECOND, Target, load, machine_code, move, unwind


@given(
    st.lists(st.tuples(st.sampled_from(["map", "dump", "both"]), st.integers(1, 8)), max_size=15)
)
def test_the_code_last_written_over_an_address_is_never_given_another_name(steps):
    with tempfile.TemporaryDirectory() as directory:
        target, live = Target(Path(directory)), {}
        size = target.append_map(b"")
        target.begin_dump()
        for number, (sources, place) in enumerate(steps, 1):
            now, start, name = number * SECOND, place * 32, b"f%d" % number
            target.refresh(now - MS)
            target.memory.write(start, machine_code(name))
            if sources != "map":
                target.append_dump(unwind(now, 32), load(now, start, name))
            if sources != "dump":
                size = target.append_map(b"%x 40 %s\n" % (start, name))
            target.refresh(now + 200 * MS)
            live = {at: code for at, code in live.items() if abs(at - start) >= 64}
            live[start] = name, "perf_map" if sources == "map" else "jitdump"
            for at, expected in live.items():
                for address in (at + 8, at + 40):
                    code = target.code(now + 100 * MS, address, size)
                    assert (code.name, code.source) == expected


@pytest.mark.parametrize("spelling", [b"f", b"$f", b"another spelling"])
def test_the_richer_source_wins_for_the_same_code(target, spelling):
    target.memory.write(0x1000, machine_code(b"f"))
    target.begin_dump(unwind(SECOND, 32), load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    size = target.append_map(b"1000 40 %s\n" % spelling)
    target.refresh(3 * SECOND)
    assert target.code(3 * SECOND, 0x1010, size).source == "jitdump"


def test_code_partly_overwritten_through_another_source_is_dead_as_a_whole(target):
    target.begin_dump(load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    assert target.name(2 * SECOND, 0x1000) == b"f"
    size = target.append_map(b"1020 40 g\n")
    target.refresh(3 * SECOND)
    assert [target.name(3 * SECOND, at, size) for at in (0x1000, 0x1020)] == [None, b"g"]


def test_a_move_also_retires_the_perf_maps_line(target):
    size = target.append_map(b"1000 40 f\n")
    target.begin_dump(load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    target.append_dump(move(3 * SECOND, 0x1000, 0x2000))
    target.refresh(4 * SECOND)
    assert [target.name(4 * SECOND, at, size) for at in (0x1000, 0x2000)] == [None, b"f"]


def test_a_prompt_source_vouches_for_or_overrules_an_unflushed_dump(target):
    size = target.append_map(b"1000 40 f\n2000 40 g\n2000 40 newer\n")
    target.begin_dump(load(SECOND, 0x1000, b"f"), load(SECOND, 0x2000, b"g"), is_direct=False)
    target.refresh(5 * SECOND)
    codes = [target.code(4 * SECOND, address, size) for address in (0x1000, 0x2000)]
    assert [(x.name, x.source) for x in codes] == [(b"f", "jitdump"), (b"newer", "perf_map")]


def test_stamps_settle_what_the_perf_maps_polls_leave_open(target):
    target.append_map(b"1000 40 f\n")
    target.begin_dump(load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    target.append_map(b"1000 40 g\n1000 40 h\n")
    target.append_dump(load(3 * SECOND, 0x1000, b"g"), load(4 * SECOND, 0x1000, b"h"))
    target.refresh(5 * SECOND)
    names = [target.name(tenths * 100 * MS, 0x1000) for tenths in (25, 35, 45)]
    assert names == [b"f", b"g", b"h"]


def test_the_samples_bytes_refute_other_code_but_not_patched_code(target):
    size = target.append_map(b"1000 40 f\n")
    target.begin_dump(load(SECOND, 0x1000, b"f"))
    target.refresh(2 * SECOND)
    patched = machine_code(b"f")[1:30] + bytes(13) + machine_code(b"f")[43:]
    assert target.name(2 * SECOND, 0x1001, size, seen=patched) == b"f"
    assert target.name(2 * SECOND, 0x1002, size, seen=machine_code(b"other")) is None
    assert (0x1000, 0x1040) in target.code_map.advance(2 * SECOND, size)


def test_code_that_ran_just_before_its_record_is_recognised_by_its_bytes(target):
    old = machine_code(1)
    new = old[:20] + b"\x30" + old[21:]
    target.begin_dump(unwind(SECOND, 16), load(SECOND, 0x1000, b"old", old))
    target.append_dump(unwind(2 * SECOND, 48), load(2 * SECOND, 0x1000, b"new", new))
    target.refresh(3 * SECOND)
    assert target.name(SECOND, 0x1008, seen=old[8:]) == b"old"
    assert target.name(2 * SECOND - 3 * MS, 0x1008, seen=old[8:]) == b"old"
    assert target.frame_size(2 * SECOND - MS, 0x1008, seen=new[8:]) == 48
    assert target.code_map.find(0x1030).name == b"new"


def test_a_late_record_names_what_nothing_covered(target):
    target.begin_dump(load(5 * SECOND, 0x1000, b"wasm"))
    target.refresh(6 * SECOND)
    assert target.name(SECOND, 0x1000) is None
    assert target.name(2 * SECOND, 0x1000, seen=machine_code(b"wasm")) == b"wasm"
    assert target.name(5 * SECOND - 30 * MS, 0x1000, seen=machine_code(b"other")) is None
    assert target.name(5 * SECOND - 25 * MS, 0x1000) == b"wasm"


def test_a_small_step_back_in_time_undoes_nothing(target):
    target.begin_dump(load(SECOND, 0x1000, b"f"), load(2 * SECOND, 0x1000, b"g"))
    target.refresh(3 * SECOND)
    assert [target.name(at, 0x1000) for at in (2 * SECOND, 2 * SECOND - 5000)] == [b"g", b"g"]
