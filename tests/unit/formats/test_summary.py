import json
import re
from pathlib import Path

from tests.unit.formats.examples import HOSTILE_THREAD, hostile_profile, mixed_profile, profile_of
from tidprof.formats import summary


def summary_of(profile):
    return json.loads(summary.render(profile))


def test_the_summary_holds_the_whole_account():
    written = summary_of(mixed_profile())
    threads = written.pop("threads")
    assert written == {
        "version": 1,
        "mode": "cpu",
        "start_unix_seconds": 1700000000.1234567,
        "duration_seconds": 2,
        "rate_hz": 100,
        "imported": False,
        "accounted": True,
        "sources": ["perf_map", "symtab"],
        "lost": {"ring_full": 2},
        "problems": {"bad_perf_map_line": 3},
        "notes": mixed_profile().notes,
        "total": {
            "samples": 100,
            "sampled_cpu_seconds": 1,
            "off_cpu_seconds": 0,
            "wait_seconds": {"sleeping": 0, "uninterruptible": 0, "waiting_for_cpu": 0},
            "wait_cause_seconds": {"gil": 0, "monitor": 0},
            "accounted_cpu_seconds": 1.008,
            "whole_stacks": 90,
            "cut_stacks": {"no_rule": 10},
            "frame_pointer_stacks": 30,
            "named_frames": 260,
            "unnamed_frames": 20,
            "language_missing_seconds": 0.1,
            "uncertain_leaf_seconds": 0,
            "lost_samples": 2,
            "stolen_seconds": 0,
        },
    }
    keys = ("pid", "tid", "process", "thread", "samples", "accounted_cpu_seconds")
    assert [[thread[key] for key in keys] for thread in threads] == [
        [100, 100, "app", "main", 60, 0.61],
        [100, 101, "app", "worker", 40, 0.395],
        [100, 102, "app", "idle", 0, 0.003],
    ]


def test_names_keep_their_semicolons():
    assert summary_of(hostile_profile())["threads"][1]["thread"] == HOSTILE_THREAD.name


def test_an_empty_profile_has_zero_totals():
    written = summary_of(profile_of())
    assert (written["total"]["samples"], written["threads"]) == (0, [])


def test_every_key_is_documented():
    page = (Path(__file__).parents[3] / "docs/formats.md").read_text()
    written = summary_of(mixed_profile())
    keys = {*written, *written["total"], *written["threads"][0]}
    assert keys <= set(re.findall(r"`(\w+)`", page))
