from array import array

import pytest

from tidprof.kernel.records import Leaf, RawSample
from tidprof.pipeline.known_stacks import KnownStacks, fingerprint
from tidprof.profile.model import Stack

SECOND = 10**9


def frames(*words):
    return array("Q", words).tobytes()


SAMPLE = RawSample(
    time=1,
    identity=None,
    weight=1,
    perf_map_size=-1,
    token=7,
    kernel_frames=frames(0xFFFF0010),
    user_frames=frames(0x1000, 0x7F00, 0x7F80, 0x2000, 0x7F90, 0),
    outcome=0,
    flags=0,
    next_frame=(0, 0, 0),
    leaf=Leaf(b"registers", b"code", b"stack"),
    pages={},
    notes=b"notes",
)


def test_the_same_calls_at_another_time_and_depth_are_the_same_stack():
    deeper = frames(0x1000, 0x6F00, 0x1234, 0x2000, 0x6F90, 5)
    assert fingerprint(SAMPLE._replace(time=2, user_frames=deeper)) == fingerprint(SAMPLE)


@pytest.mark.parametrize(
    "change",
    [
        {"user_frames": frames(0x1000, 0x7F00, 0x7F80, 0x2001, 0x7F90, 0)},
        {"user_frames": frames(0x1000, 0x7F00, 0x7F80)},
        {"kernel_frames": b""},
        {"notes": b"other"},
        {"leaf": Leaf(b"registers", b"replaced", b"stack")},
        {"token": 8},
        {"outcome": 1},
        {"flags": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_whatever_decides_a_stack_changes_the_fingerprint(change):
    assert fingerprint(SAMPLE._replace(**change)) != fingerprint(SAMPLE)


def test_a_stack_in_use_outlasts_any_number_of_others():
    known, hot = KnownStacks(), Stack((), "hot")
    known.remember(-1, hot, 0)
    for key in range(200_000):
        known.remember(key, Stack(()), key * SECOND // 99)
        if key % 1000 == 0:
            assert known[-1] is hot
    assert known[0] is None
    assert sum(known[key] is not None for key in range(200_000)) < 5000


def test_a_flood_of_stacks_is_bounded_too():
    known, stack = KnownStacks(), Stack(())
    for key in range(200_000):
        known.remember(key, stack, 0)
    assert sum(known[key] is not None for key in range(200_000)) <= 65536


def test_clearing_forgets_both_generations():
    known = KnownStacks()
    for key in range(3000):
        known.remember(key, Stack(()), 60 * SECOND)
    known.clear()
    assert not any(known[key] for key in range(3000))
