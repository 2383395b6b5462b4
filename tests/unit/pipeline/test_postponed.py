"""Samples that wait for their thread's name."""

from tidprof.kernel.records import Identity, ProcessKey, RawSample
from tidprof.pipeline.batch import PackedSample
from tidprof.pipeline.postponed import Postponed
from tidprof.profile.model import Thread

UNNAMED, OTHER = Thread(1, 2, "java", "kafka-consumer-"), Thread(1, 3, "java", "other")
NAMED = UNNAMED._replace(name="kafka-consumer-orders")


def holding(*times):
    postponed, identity = Postponed(), Identity(ProcessKey(1, 0, 0), UNNAMED, 3)
    for time in times:
        blank = RawSample(*[None] * len(RawSample._fields))
        postponed.add(blank._replace(time=time, identity=identity))
    return postponed


def finished(time, thread=UNNAMED, targets=3):
    return PackedSample(time, 1, targets, thread, b"")


def test_each_comes_out_once_under_its_name_whether_it_is_finished_or_decided_first():
    postponed = holding(10, 20)
    assert postponed.let_through([finished(10), finished(10, OTHER)]) == [finished(10, OTHER)]
    postponed.decide_samples(lambda *_: None)
    assert (postponed.let_through([]), postponed.times) == ([], [10, 20])

    postponed.decide_samples(lambda identity, _: identity._replace(thread=NAMED, targets=1))
    assert postponed.let_through([]) == [finished(10, NAMED, 1)]
    assert postponed.let_through([finished(20)]) == [finished(20, NAMED, 1)]
    assert (postponed.let_through([]), postponed.times) == ([], [])


def test_those_that_are_given_up_never_come_out():
    postponed = holding(10, 20)
    postponed.let_through([finished(10)])
    postponed.give_up()

    assert postponed.let_through([finished(20), finished(30)]) == [finished(30)]
    assert not postponed.holds_stacks
