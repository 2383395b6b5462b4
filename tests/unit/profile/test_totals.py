from tests.unit.formats.examples import (
    LIBC,
    MAIN,
    PERIOD_NS,
    mixed_profile,
    native,
    profile_of,
    script,
)
from tidprof.profile.totals import function_totals


def in_samples(profile):
    return [
        (each.frame.function, each.self_ns // PERIOD_NS, each.total_ns // PERIOD_NS)
        for each in function_totals(profile)
    ]


def test_functions_merge_across_threads_addresses_tiers_and_recursion():
    assert in_samples(mixed_profile()) == [
        ("render", 40, 40),
        ("vfs_write", 30, 30),
        ("hash", 20, 20),
        ("[libc.so.6+0x2f00]", 10, 10),
        ("main", 0, 60),
        ("run", 0, 40),
        ("work", 0, 30),
        ("write", 0, 30),
        ("[unknown jit]", 0, 10),
    ]


def test_namesakes_in_different_modules_stay_apart():
    profile = profile_of((MAIN, [native("init"), native("init", module=LIBC)], 2))
    assert in_samples(profile) == [("init", 2, 2), ("init", 0, 2)]


def test_recursion_counts_in_the_innermost_tier():
    slow, fast = script("walk", "ignition"), script("walk", "turbofan")
    profile = profile_of((MAIN, [slow, fast], 3), (MAIN, [fast, slow, native("gc")], 1))
    walk = function_totals(profile)[0]
    assert walk.self_by_tier == {"turbofan": 3 * PERIOD_NS}
    assert walk.total_by_tier == {"turbofan": 3 * PERIOD_NS, "ignition": PERIOD_NS}


def test_a_stack_without_frames_has_no_function():
    assert in_samples(profile_of((MAIN, [], 1))) == []
