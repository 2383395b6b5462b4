import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.jit.producers import (
    MS,
    SECOND,
    FakeMemory,
    GdbRuntime,
    Target,
    eh_frame,
    elf_image,
    machine_code,
)


def attach(target):
    runtime = GdbRuntime(target.memory)
    target.code_map.add_gdb_descriptor(runtime.descriptor)
    return runtime


def compile_into(runtime, slot, address, name, frame_size=32):
    runtime.memory.write(address, machine_code(name))
    runtime.register(slot, elf_image(address, [(name, 0, 64)], eh_frame(-256, 64, frame_size)))


def poll(target, seconds):
    """Poll twice, and return a time that lies after the first and is known."""
    target.refresh(seconds * SECOND)
    target.refresh(seconds * SECOND + 900 * MS)
    return seconds * SECOND + 800 * MS


@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2)), max_size=6), max_size=6))
def test_any_changes_between_two_polls_are_noticed(rounds):
    with tempfile.TemporaryDirectory() as directory:
        target, model = Target(Path(directory)), {}
        runtime = attach(target)
        for number, changes in enumerate(rounds, 1):
            for slot, variant in changes:
                if model.pop(slot, None):
                    runtime.unregister(slot)
                if variant:
                    model[slot] = b"f%d_%d" % (slot, variant)
                    compile_into(runtime, slot, 0x1000 + slot * 256, model[slot])
            for extra in range(3):
                target.refresh(number * 2 * SECOND - SECOND + extra * 100 * MS)
            now = poll(target, number * 2)
            for slot in range(6):
                assert target.name(now, 0x1008 + slot * 256) == model.get(slot)


def test_rules_and_names_outlive_the_image(target):
    runtime = attach(target)
    compile_into(runtime, 0, 0x1000, b"f", 48)
    before = poll(target, 1)
    runtime.unregister(0)
    target.memory.write(runtime.entry(0), bytes(runtime.SLOT_BYTES))
    after = poll(target, 3)
    assert (target.name(before, 0x1010), target.frame_size(before, 0x1010)) == (b"f", 48)
    assert target.name(after, 0x1010) is None


def test_bytes_decide_between_two_polls(target):
    runtime = attach(target)
    compile_into(runtime, 0, 0x1000, b"old", 16)
    poll(target, 1)
    runtime.unregister(0)
    compile_into(runtime, 0, 0x1000, b"new", 48)
    after = poll(target, 3)
    assert target.frame_size(2 * SECOND, 0x1008, seen=machine_code(b"old")[8:]) == 16
    assert target.name(2 * SECOND + MS, 0x1008) is None
    assert target.name(2 * SECOND + 2 * MS, 0x1008, seen=machine_code(b"unseen")) is None
    assert target.frame_size(2 * SECOND + 3 * MS, 0x1008, seen=machine_code(b"new")[8:]) == 48
    assert target.name(after, 0x1008) == b"new"


def test_llvms_tables_are_taken_from_memory_once_relocated(target):
    runtime, unrelocated = attach(target), eh_frame(32, 64, 48)
    runtime.register(0, elf_image(0x1000, [(b"f", 0, 64)], unrelocated, 0xFE0, relocatable=True))
    target.memory.write(0xFE0, unrelocated)
    assert target.frame_size(poll(target, 1), 0x1030) is None
    target.memory.write(0xFE0, eh_frame(32, 64, 56))
    assert target.frame_size(poll(target, 2), 0x1030) == 56


def test_symbols_may_be_absolute_and_must_lie_in_their_section(target):
    functions = [(b"relative", 0, 16), (b"absolute", 0x1020, 16), (b"too long", 0xF0, 32)]
    attach(target).register(0, elf_image(0x1000, functions))
    now = poll(target, 1)
    names = [target.name(now, address) for address in (0x1000, 0x1020, 0x10F0)]
    assert names == [b"relative", b"absolute", None]


@pytest.mark.parametrize("ending", ["cycle", "wild"])
def test_a_bad_image_or_link_costs_nothing_else(target, ending):
    runtime = attach(target)
    compile_into(runtime, 0, 0x1000, b"f")
    runtime.register(1, b"not an image")
    compile_into(runtime, 2, 0x2000, b"g")
    runtime.set_word(runtime.entry(0), runtime.entry(2) if ending == "cycle" else 1 << 60)
    now = poll(target, 1)
    assert [target.name(now, address) for address in (0x1000, 0x2000)] == [b"f", b"g"]
    assert target.findings.problems == {"corrupt_gdb_jit_image": 1}


def test_a_list_without_back_links_is_followed(target):
    runtime = attach(target)
    for slot in range(3):
        compile_into(runtime, slot, 0x1000 + slot * 256, b"f%d" % slot)
        runtime.set_word(runtime.entry(max(slot - 1, 0)) + 8, 0)
        now = poll(target, slot + 1)
    assert [target.name(now, 0x1000 + slot * 256) for slot in range(3)] == [b"f0", b"f1", b"f2"]


def test_a_long_list_costs_few_reads_once_known_and_removals_deep_in_it_show(tmp_path):
    target = Target(tmp_path, FakeMemory(4 << 20))
    runtime = attach(target)
    for slot in range(1000):
        compile_into(runtime, slot, 0x300000 + slot * 256, b"f%d" % slot)
    for seconds in range(1, 4):
        poll(target, seconds)
    target.memory.reads = 0
    target.refresh(4 * SECOND)
    assert target.memory.reads < 25
    runtime.unregister(500)
    compile_into(runtime, 1000, 0x1000, b"new")
    assert target.name(poll(target, 5), 0x1000) == b"new"
    now = poll(target, 6) and poll(target, 7)
    names = [target.name(now, 0x300000 + slot * 256) for slot in (499, 500, 501)]
    assert names == [b"f499", None, b"f501"]


def test_the_end_of_the_process_unregisters_nothing(target):
    compile_into(attach(target), 0, 0x1000, b"f")
    poll(target, 1)
    target.memory.data.clear()
    target.refresh(2 * SECOND)
    target.code_map.finish()
    assert target.name(2 * SECOND, 0x1000, seen=machine_code(b"f")) == b"f"
