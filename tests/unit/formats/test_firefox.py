"""The timeline, as the Firefox Profiler's own code reads it."""

import gzip
import json
from contextlib import ExitStack

import pytest

from tests.consumers.firefox import loaded
from tests.unit.formats.examples import (
    HOSTILE_NAMES,
    MAIN,
    hostile_profile,
    mixed_profile,
    native,
    profile_of,
)
from tests.unit.formats.timelines import add_run, add_wait, phased_profile, wall_profile
from tidprof.formats.firefox import writer as firefox


@pytest.fixture
def load(tmp_path):
    with ExitStack() as sessions:

        def load(profile):
            path = tmp_path / "profile.firefox.json.gz"
            path.write_bytes(firefox.render(profile))
            return sessions.enter_context(loaded(path))

        yield load


def document(profile):
    return json.loads(gzip.decompress(firefox.render(profile)))


def test_each_thread_is_a_track_with_its_samples_at_their_times(load):
    session = load(phased_profile())
    threads = [(thread["name"], thread["tid"], thread["cpuMs"]) for thread in session.threads()]
    assert threads == [("main", 100, 1600), ("worker", 101, 400)]
    assert session.stacks() == {("main", "parse"): 80, ("main", "render"): 80}
    assert session.categories() == {"Native": 80, "JIT: baseline": 20, "JIT: turbofan": 60}
    session.text("zoom", "push", "0.695,1.295")
    assert session.stacks() == {("main", "parse"): 10, ("main", "render"): 10}


def test_a_wait_has_a_category_and_counts_for_its_part_in_a_range(load):
    session = load(wall_profile())
    assert session.categories() == {
        "Native": 500,
        "Wait: uninterruptible": 1200,
        "Wait: waiting for CPU": 300,
    }
    session.text("zoom", "push", "0.995,1.245")
    assert session.stacks("t-1") == {("work", "syscall", "schedule", "[sleeping]"): 250}


def test_without_sample_times_the_weights_hold_and_the_file_says_so(load):
    session = load(mixed_profile())
    assert session.categories() == {"JIT: turbofan": 30, "Kernel": 20, "Interpreted": 10}
    assert session.stacks("t-1") == {
        ("work", "hash"): 20,
        ("work", "work", "write", "vfs_write"): 10,
        ("[cut: no_rule]", "[unknown jit]", "[libc.so.6+0x2f00]"): 10,
    }
    about = session.text("profile", "meta")
    for words in "not in time order", firefox.NO_TIMES, "2 samples lost", "Symbolicated: yes":
        assert words in about


def test_hostile_names_arrive_unchanged(load):
    assert set(load(hostile_profile()).stacks()) == {(name,) for name in HOSTILE_NAMES}


def test_an_empty_profile_loads(load):
    assert [thread["name"] for thread in load(profile_of()).threads()] == ["[no samples]"]


def test_a_pause_is_not_drawn_as_the_stack_before_it():
    written = document(phased_profile())
    samples, shared = written["threads"][0]["samples"], written["shared"]
    pause = [at for at, time in enumerate(samples["time"]) if 800 <= time < 1200]
    assert [(samples["time"][at], samples["weight"][at]) for at in pause] == [
        (800, 0),
        (1199.999, 0),
    ]
    frame = shared["stackTable"]["frame"][samples["stack"][pause[0]]]
    category = written["meta"]["categories"][shared["frameTable"]["category"][frame]]
    assert category["color"] == "transparent"


def test_a_renamed_main_thread_keeps_all_its_tracks():
    profile = phased_profile()
    add_run(profile, MAIN._replace(name="starting"), [native("init")], 0, 10)
    tracks = {thread["name"]: thread["isMainThread"] for thread in document(profile)["threads"]}
    assert tracks == {"main": True, "worker": False, "starting": False}


def test_inlined_frames_have_their_depth():
    inlined = [native(name)._replace(inlined=True) for name in ("a", "b")]
    shared = document(profile_of((MAIN, [native("main"), *inlined, native("leaf")], 1)))["shared"]
    assert shared["frameTable"]["inlineDepth"][-4:] == [0, 1, 2, 0]


def test_the_pieces_of_long_waits_are_bounded_and_add_up(monkeypatch):
    monkeypatch.setattr(firefox, "MAX_WAIT_PIECES", 100)
    profile = profile_of()
    profile.mode = "off-cpu"
    add_wait(profile, MAIN, [native("main")], "[sleeping]", 0, 86_400_007)
    samples = document(profile)["threads"][0]["samples"]
    assert 100 <= samples["length"] <= 102
    assert sum(samples["weight"]) == pytest.approx(86_400_007, abs=0.01)
