from collections import Counter

import pytest

from tests.unit.formats.examples import (
    IDLE,
    MAIN,
    WORKER,
    mixed_profile,
    native,
    profile_of,
    script,
)
from tidprof.profile.model import UNKNOWN_JIT_FRAME, Profile, Stack
from tidprof.profile.quality import (
    Quality,
    profile_rate,
    quality_by_thread,
    quality_line,
    total_quality,
)

CUT = {"cut_ns": 10**8, "language_missing_ns": 10**8}


def line_of(profile):
    return quality_line(profile, total_quality(profile))


def test_each_thread_is_weighted_by_its_samples():
    assert list(quality_by_thread(mixed_profile()).items()) == [
        (
            MAIN,
            Quality(60, 600_000_000, 610_000_000, 60, Counter(), 30, 180, in_language_ns=4 * 10**8),
        ),
        (
            WORKER,
            Quality(
                40,
                400_000_000,
                395_000_000,
                30,
                Counter(no_rule=10),
                0,
                80,
                20,
                **CUT,
                in_language_ns=10**8,
            ),
        ),
        (IDLE, Quality(accounted_ns=3_000_000)),
    ]


def test_the_total_is_the_sum_of_the_threads():
    expected = Quality(
        100,
        10**9,
        1_008_000_000,
        90,
        Counter(no_rule=10),
        30,
        260,
        20,
        **CUT,
        in_language_ns=5 * 10**8,
    )
    assert total_quality(mixed_profile()) == expected


def test_the_line_states_every_figure_and_marks_the_poor_ones():
    assert line_of(mixed_profile()) == [
        ("sampled 1.00 s of 1.01 s accounted by the kernel (99.2%)", False),
        ("90.0% whole stacks (cut: no_rule 10)", True),
        ("30.0% needed a frame-pointer step", False),
        ("92.8% named frames", False),
        ("own-language frames missing in 10.0% of the time", True),
        ("2 samples lost (ring_full 2)", True),
    ]


def test_one_bad_stack_is_never_rounded_away():
    rare = Stack((native("f"),), cut="too_deep", used_frame_pointer=True)
    line = line_of(profile_of((MAIN, [native("f")], 99_999), (MAIN, rare, 1)))
    assert line[1].text == "99.9% whole stacks (cut: too_deep 1)"
    assert line[2].text.startswith("<0.1% ")


@pytest.mark.parametrize(
    ("samples", "accounted_seconds", "poor"),
    [(7, 0.1, False), (7000, 100, True), (9700, 100, False), (13000, 100, True), (50, 0, True)],
)
def test_time_is_poor_only_beyond_sampling_noise(samples, accounted_seconds, poor):
    profile = profile_of((MAIN, [native("f")], samples))
    profile.accounted_ns[MAIN] = int(accounted_seconds * 1e9)
    assert line_of(profile)[0].poor is poor


@pytest.mark.parametrize("rate", [1, 99, 997, 12_345])
def test_the_rate_survives_a_period_in_whole_nanoseconds(rate):
    assert profile_rate(Profile(0, 10**9 // rate)) == rate


def poor_clauses(*rows):
    profile = profile_of(*rows)
    profile.is_accounted = False
    return [verdict.text for verdict in line_of(profile) if verdict.poor]


def test_one_missing_script_frame_among_many_native_ones_turns_the_line_red():
    frames = [*[native("machinery")] * 99, UNKNOWN_JIT_FRAME]
    assert poor_clauses((MAIN, frames, 10)) == ["own-language frames missing in 100% of the time"]


def test_unnamed_native_frames_are_poor_only_in_a_native_program():
    stripped = native("[app+0x10]")._replace(named=False)
    assert poor_clauses((MAIN, [stripped, script("f", "")], 10)) == []
    assert poor_clauses((MAIN, [stripped, native("f")], 10)) == ["50.0% named frames"]


def test_uncertain_leaves_have_their_share():
    leaf = script("loop", "c2")
    rows = (MAIN, [leaf._replace(is_uncertain=True)], 9), (MAIN, [leaf], 1)
    assert poor_clauses(*rows) == ["leaf uncertain in 90.0% of the time"]
