from array import array
from types import SimpleNamespace

import pytest

from tidprof.kernel.records import RawSample
from tidprof.naming.namer import Namer
from tidprof.naming.symbols import Symbols
from tidprof.profile.findings import Findings
from tidprof.runtimes.registry import UNKNOWN
from tidprof.unwind.walk import NO_KEY, Walk

SAMPLE = RawSample(*[None] * len(RawSample._fields))
RUNTIMES_KEY = 1 << 60


def namer_of_generated_code(has_frame=lambda _: True):
    asked, region = [], SimpleNamespace(is_generated=True)
    program = SimpleNamespace(
        code_map=SimpleNamespace(version=0),
        region_at=lambda _: region,
        code_at=asked.append,
        reader=None,
        runtime=UNKNOWN,
        has_code_records=False,
        unread_interpreters=[],
    )
    return Namer(program, Symbols(Findings()), has_frame), program, asked


def name(namer, addresses):
    frames = array("Q", [word for each in addresses for word in (each, 0, 0, each)]).tobytes()
    return namer.name(SAMPLE, Walk(frames, "", False), namer.look_up(frames))


def test_a_frame_is_resolved_once_whatever_stack_it_is_in():
    namer, _, asked = namer_of_generated_code()
    for addresses in ([1, 2, 3], [1, 3], [1, 4, 2, 2, 3]):
        name(namer, addresses)
    assert asked == [1, 2, 3, 4]


def test_a_caller_that_has_no_frame_is_never_taken_as_checked():
    namer, _, asked = namer_of_generated_code(has_frame=lambda address: address != 2)
    name(namer, [1, 2, 3])
    name(namer, [1, 2, 3])
    assert asked == [1, 2, 3, 2]


@pytest.mark.parametrize(
    ("key", "cut", "is_checked"),
    [(RUNTIMES_KEY, "", True), (RUNTIMES_KEY, "no_unwind_info", False), (NO_KEY, "", False)],
    ids=["passed by the walker", "cut", "stepped over by the agent"],
)
def test_a_leaf_that_may_have_no_frame_is_never_taken_as_checked(key, cut, is_checked):
    namer, program, asked = namer_of_generated_code()
    program.reader = SimpleNamespace(
        key_of=lambda *_: RUNTIMES_KEY,
        name=lambda capture, index, frame: ((frame,), True),
        cause_of_wait=lambda _: None,
        arrange=lambda _: None,
    )
    frames = array("Q", [1, 0, 0, key]).tobytes()
    for _ in range(2):
        namer.name(SAMPLE, Walk(frames, cut, False), namer.look_up(frames))

    assert asked == [1]
    assert all(namer.look_up(array("Q", [1, 0, 0, RUNTIMES_KEY]).tobytes())) is is_checked


def test_generated_code_that_never_gets_names_takes_bounded_memory():
    namer, program, _ = namer_of_generated_code()
    name(namer, range(1, 20_000))
    assert len(namer.nameless) < 5000

    program.code_map.version += 1
    namer.forget([])
    assert not namer.table
