import base64
import gzip
import json
import random
import zlib
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.formats.examples import MAIN, hostile_profile, mixed_profile, native, profile_of
from tidprof.errors import TidprofError
from tidprof.formats import unpacking
from tidprof.formats.folded import writer as folded
from tidprof.formats.pprof import messages
from tidprof.formats.pprof import writer as pprof
from tidprof.formats.pprof.reader import parse
from tidprof.formats.pprof.schema import EXTRAS_PREFIX
from tidprof.formats.pprof.tables import read_tables
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread, Tick, Weight
from tidprof.profile.text import printable

# Few distinct values, so that entries collide in all but one field.
texts = st.sampled_from(["", "a", "[cut: a]", "thread", EXTRAS_PREFIX + "{}"]) | st.one_of(
    st.text(max_size=5), st.binary(max_size=5)
).map(printable)
numbers = st.integers(0, 2) | st.integers(-(2**63), 2**63 - 1)
modules = st.builds(Module, texts, texts, texts)
addresses = st.integers(0, 2) | st.integers(0, 2**64 - 1)
frames = st.builds(
    Frame,
    texts,
    st.sampled_from(CodeKind),
    modules,
    addresses,
    texts,
    numbers,
    numbers,
    texts,
    st.booleans(),
    st.booleans(),
    st.booleans(),
    texts,
)
stacks = st.builds(Stack, st.lists(frames, max_size=3).map(tuple), texts, st.booleans())
threads = st.builds(Thread, numbers, numbers, *[texts] * 8)
counts = st.dictionaries(texts, numbers, max_size=2).map(Counter)
profiles = st.builds(
    Profile,
    start_ns=numbers,
    period_ns=numbers,
    duration_ns=numbers,
    mode=st.sampled_from(["cpu", "off-cpu", "wall"]),
    stacks=st.dictionaries(
        st.tuples(threads, stacks), st.builds(Weight, numbers, numbers), max_size=4
    ),
    timeline=st.lists(st.builds(Tick, numbers, numbers, threads, stacks), max_size=3),
    is_imported=st.booleans(),
    is_accounted=st.booleans(),
    accounted_ns=st.dictionaries(threads, numbers, max_size=2).map(Counter),
    lost=counts,
    sources=st.sets(texts, max_size=2),
    problems=counts,
    notes=st.lists(texts, max_size=2),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def take_apart(profile):
    data = gzip.decompress(pprof.render(profile))
    _, entries, offset = read_tables(data)
    comment = entries["string_table"][-1]
    return data[:offset], json.loads(comment.decode().removeprefix(EXTRAS_PREFIX))


BODY, EXTRAS = take_apart(mixed_profile())


def put_together(body=BODY, **changes):
    extras = {**EXTRAS, "checksum": zlib.crc32(body), **changes}
    comment = (EXTRAS_PREFIX + json.dumps(extras)).encode()
    return body + messages.Profile(string_table=[comment]).SerializeToString()


def assert_usable_or_refused(data):
    try:
        profile = parse(data)
    except TidprofError:
        return
    assert folded.render(parse(pprof.render(profile))) == folded.render(profile)


@given(profiles)
def test_a_round_trip_loses_nothing(profile):
    assert parse(pprof.render(profile)) == profile


def test_a_timeline_takes_a_few_bytes_a_sample():
    profile, dice = mixed_profile(), random.Random(1)
    keys = list(profile.stacks)
    profile.timeline = [
        Tick(number * 10**7 + dice.randrange(10**5), 10**7, *dice.choice(keys))
        for number in range(10_000)
    ]
    data = pprof.render(profile)
    assert len(data) < 5 * len(profile.timeline)
    assert parse(data) == profile


def test_hostile_deep_and_empty_profiles_come_back():
    deep = profile_of((MAIN, [native(f"f{depth}", depth) for depth in range(20_000)], 1))
    for profile in hostile_profile(), deep, profile_of():
        assert parse(pprof.render(profile)) == profile


def test_version_1_opens_whole():
    # Users keep such files: never write this one again.
    kept = base64.b64decode(Path(__file__).with_name("pprof_version_1.base64").read_text())
    assert parse(kept) == mixed_profile()


def test_added_keys_are_ignored():
    assert parse(put_together(timeline=[1, 2])) == mixed_profile()


def test_text_from_a_file_is_made_printable():
    profile = parse(put_together(BODY.replace(b"hash", b"\x1b[\xff\n"), notes=["\x1b\ud800"]))
    assert rb";\x1b[\xff\x0a 20" in folded.render(profile)
    assert profile.notes == [r"\x1b\xed\xa0\x80"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"", "it is empty", id="empty"),
        pytest.param(b"app;main;f 1\n", "not a pprof profile", id="folded"),
        pytest.param(pprof.render(mixed_profile())[:-20], "cut short", id="cut short"),
        pytest.param(pprof.render(mixed_profile()) * 2, "other data follows", id="joined"),
        pytest.param(BODY[:200], r"cut short after the entry at unpacked byte 1\d\d", id="raw"),
        pytest.param(put_together(version=2), "version 2.*Upgrade", id="newer"),
        pytest.param(put_together(traits=[]), "something that it lacks", id="dangling"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(TidprofError, match=cause):
        parse(data)


def test_decompression_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 2**20)
    # Reading on to the end would meet the garbage instead.
    with pytest.raises(TidprofError, match="limit of 1 MiB"):
        parse(gzip.compress(bytes(2**22), mtime=0) + b"garbage")


@given(st.integers(0, len(BODY) - 1), st.binary(min_size=1, max_size=3))
def test_damaged_tables_never_crash(offset, patch):
    assert_usable_or_refused(put_together(BODY[:offset] + patch + BODY[offset + len(patch) :]))


@given(st.sampled_from(sorted(EXTRAS)), json_values)
def test_damaged_extras_never_crash(key, value):
    assert_usable_or_refused(put_together(**{key: value}))


@given(st.integers(0, len(BODY) - 1), st.binary(min_size=1, max_size=3))
def test_another_tools_damaged_tables_never_crash(offset, patch):
    assert_usable_or_refused(BODY[:offset] + patch + BODY[offset + len(patch) :])
