"""What Go's own pprof makes of our files."""

import re

import pytest

from tests.consumers import pprof as go
from tests.unit.formats.examples import (
    APP,
    HOSTILE_NAMES,
    HOSTILE_THREAD,
    MAIN,
    crowd_profile,
    hostile_profile,
    mixed_profile,
    native,
    profile_of,
)
from tidprof.formats.folded import writer as folded
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.formats.pprof import writer as pprof
from tidprof.profile.model import Tick


@pytest.fixture
def save(tmp_path):
    def save(profile, name="profile.pb.gz"):
        (tmp_path / name).write_bytes(pprof.render(profile))
        return tmp_path / name

    return save


def test_one_function_is_one_node(save):
    assert go.top(save(mixed_profile())) == {
        "render": (40, 40),
        "vfs_write": (30, 30),
        "hash": (20, 20),
        "[libc.so.6+0x2f00]": (10, 10),
        "main": (0, 60),
        "run": (0, 40),
        "work": (0, 30),
        "write": (0, 30),
        "[unknown jit]": (0, 10),
        "[cut: no_rule]": (0, 10),
    }


def test_types_times_and_mappings(save):
    raw = go.run("-raw", save(mixed_profile()))
    for expected in (
        "PeriodType: cpu nanoseconds\nPeriod: 10000000\n",
        ".123456789 ",
        "Duration: 2s\n",
        "samples/count cpu/nanoseconds\n",
        f"{APP.path} {APP.build_id} [FN]",
        " 0x1410 M=1 hash ",
        " render /srv/app.js:12",
    ):
        assert expected in raw


def test_labels_select_threads(save):
    path = save(mixed_profile())
    assert go.tags(path) == {
        "process": {"app": 100},
        "pid": {"100": 100},
        "thread": {"main": 60, "worker": 40},
        "tid": {"100": 60, "101": 40},
        "frame_pointer": {"1": 30},
    }
    assert go.top("-tagfocus=tid=101", path)["vfs_write"].flat == 10
    assert go.top("-tagfocus=thread=main", path)["vfs_write"].flat == 20


def test_hostile_names_arrive_unchanged(save):
    path = save(hostile_profile())
    assert set(go.top(path)) == set(HOSTILE_NAMES)
    assert go.tags(path)["thread"][HOSTILE_THREAD.name] == 3


def test_a_crowd_of_threads_does_not_bury_the_table(save):
    output = go.run("-top", save(crowd_profile(5000)))
    assert "serve" in output
    assert len(output) < 600


def test_two_files_merge(save):
    merged = go.top(save(mixed_profile()), save(mixed_profile(), "again.pprof"))
    assert merged["render"] == (80, 80)


def test_an_empty_profile_is_valid(save):
    assert "samples/count cpu/nanoseconds" in go.run("-raw", save(profile_of()))


def test_a_mode_is_spelled_without_a_dash(save):
    profile = mixed_profile()
    profile.mode = "off-cpu"
    assert "Type: off_cpu" in go.run("-top", save(profile))


def test_a_file_that_go_rewrote_is_not_misread(save, tmp_path):
    rewritten = tmp_path / "rewritten.pb.gz"
    go.run("-proto", "-focus=hash", f"-output={rewritten}", save(mixed_profile()))
    profile = pprof_reader.parse(rewritten.read_bytes())
    assert folded.render(profile) == b"app;worker;work;hash 20\n"
    assert profile.is_imported
    assert "changed after tidprof wrote it" in profile.notes[0]


def test_inlined_frames_are_lines_of_one_location(save):
    outer = native("outer", 0x40)._replace(symbol="_Z5outerv")
    inner = native("inner", 0x40)._replace(inlined=True)
    profile = profile_of((MAIN, [native("main", 0x10), outer, inner], 3))
    path = save(profile)
    assert go.top(path) == {"inner (inline)": (3, 3), "outer": (0, 3), "main": (0, 3)}
    assert "_Z5outerv" in go.run("-raw", path)
    assert pprof_reader.parse(path.read_bytes()) == profile
    assert folded.render(profile) == b"app;main;main;outer;inner_[i] 3\n"


def test_go_does_not_see_the_timeline(save):
    profile = mixed_profile()
    without = go.run("-raw", save(profile))
    profile.timeline = [Tick(5, 7, *key) for key in profile.stacks]
    checksum = re.compile(r'"checksum":\d+')
    assert checksum.sub("", go.run("-raw", save(profile))) == checksum.sub("", without)
