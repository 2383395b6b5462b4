"""Which guests pass, and which boot again."""

import pytest

from tests.guests.verdict import RESULT, boot_until_judged

PASSED = f"core.py::test_one PASSED [100%]\n{RESULT} 0\n"
FAILED = "core.py::test_one FAILED [ 50%]\n"
PANIC = "[    4.2] Kernel panic - not syncing: Fatal exception in interrupt\n"


def oops(kind, code):
    return (
        f"[    4.1] {kind} [#1] PREEMPT SMP NOPTI\n"
        "[    4.1] RIP: 0010:sched_clock_cpu+0x11/0x2b0\n"
        f"[    4.1] Code: 41 56 55 {code} 44 00 00\n{PANIC}"
    )


STALE = oops("int3: 0000", "0f <1f>")


def judge(*consoles):
    return boot_until_judged(iter(consoles).__next__)


def test_a_stale_breakpoint_is_shown_and_the_guest_boots_again():
    with pytest.warns(UserWarning, match="sched_clock_cpu"):
        assert judge(STALE, PASSED) == PASSED


def test_a_guest_does_not_boot_for_ever():
    with pytest.warns(UserWarning, match="stale"), pytest.raises(AssertionError, match="int3"):
        judge(STALE, STALE, STALE, PASSED)


@pytest.mark.parametrize(
    ("console", "reason"),
    [
        pytest.param(FAILED + STALE, "a test failed", id="a failure before the stale breakpoint"),
        pytest.param(oops("int3: 0000", "cc <cc>"), "int3", id="a breakpoint that is there"),
        pytest.param(oops("Oops: 0002", "0f <1f>") + STALE, "Oops", id="another oops first"),
        pytest.param("int3: 0000 [#1] SMP\n", "int3", id="a breakpoint with no code"),
        pytest.param(PASSED + "Internal error: Oops: 96000004 [#1] SMP\n", "Oops", id="at the end"),
        pytest.param(PANIC, "panic", id="a panic"),
        pytest.param(f"{RESULT} 5\n", "did not end well", id="no tests"),
        pytest.param("", "did not end well", id="silence"),
    ],
)
def test_nothing_else_earns_another_boot(console, reason):
    with pytest.raises(AssertionError, match=reason):
        judge(console, PASSED)
