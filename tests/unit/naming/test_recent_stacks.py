from types import SimpleNamespace

from tidprof.kernel.abi import Outcome
from tidprof.kernel.records import RawSample
from tidprof.naming.recent_stacks import RecentStacks

SAMPLE = RawSample(*[None] * len(RawSample._fields))._replace(signature=7, outcome=Outcome.WHOLE)


def called_from(address):
    return SAMPLE._replace(leaf=SimpleNamespace(stack=bytes(8) + address.to_bytes(8, "little")))


def test_only_a_whole_walk_with_the_same_signature_is_recognised():
    recent = RecentStacks()
    recent.remember(SAMPLE, b"abcd", None)
    assert recent.find(SAMPLE) == b"abcd"
    assert recent.find(SAMPLE._replace(signature=8)) is None
    assert recent.find(SAMPLE._replace(outcome=Outcome.NO_MAPPING)) is None


def test_a_frameless_leaf_is_not_given_another_samples_caller():
    recent = RecentStacks()
    recent.remember(called_from(100), b"from", 8)
    assert recent.find(called_from(100)) == b"from"
    assert recent.find(called_from(200)) is None
