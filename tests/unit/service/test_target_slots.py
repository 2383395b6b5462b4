from tests.unit.service.batches import POOL, sample, usage
from tidprof.kernel.records import ClockReading, Identity, ProcessKey, Times
from tidprof.pipeline.accounting import Accounting
from tidprof.pipeline.batch import Batch
from tidprof.profile.model import Thread
from tidprof.service.target_slots import TargetSlots
from tidprof.targets.target import Target


def slots_of(*targets):
    target_slots = TargetSlots()
    target_slots.adopt(target_slots.plan(targets), 0, 0)
    return target_slots


def groups(target_slots, time, mask):
    return list(target_slots.split(Batch(POOL, [sample(time, targets=mask)])))


def test_a_changed_target_moves_and_its_samples_on_the_way_still_count():
    kept, changed = Target("kept"), Target("changed", children=True)
    target_slots = slots_of(Target("changed"), kept)
    slots = target_slots.plan([kept, changed])
    assert slots[:3] == [None, kept, changed]
    target_slots.adopt(slots, 100, 110)
    assert groups(target_slots, 99, 0b001) == groups(target_slots, 110, 0b100) == [("changed",)]
    assert groups(target_slots, 105, 0b111) == [("kept",)]
    assert groups(target_slots, 120, 0b001) == []


def test_a_reused_bit_never_takes_an_older_sample():
    target_slots = slots_of(*(Target(f"old{n}") for n in range(64)))
    target_slots.adopt(target_slots.plan([Target("new")]), 100, 110)
    assert groups(target_slots, 99, 1) == []
    assert (
        groups(target_slots, 110, 1)
        == list(target_slots.split(Batch(POOL, [], [usage(1)])))
        == [("new",)]
    )


def test_accounting_for_a_new_bit_starts_at_the_reload():
    def reading(time, task, cpu_ns, targets):
        identity = Identity(ProcessKey(0, 1, 0), Thread(1, task, "p", "t"), targets)
        return ClockReading(time, identity, task, 10, Times(cpu_ns), False)

    accounting = Accounting(1000)
    accounting.start(0, [])
    accounting.retarget(100, [reading(100, 1, 50, 0b10)], 0b10)
    taken = accounting.take([reading(90, 2, 5, 0b11), reading(120, 1, 57, 0b10)])
    assert [(each.targets, each.cpu_ns) for each in taken] == [(0b01, 5), (0b10, 7)]
