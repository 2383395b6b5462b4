import pytest

from tests.unit.export.examples import MAIN, PERIOD_NS, native, profile_of
from tidprof.profile.advice import advise


def sampled_of(samples, accounted_periods):
    profile = profile_of(*[(MAIN, [native("main")], samples)] * bool(samples))
    profile.accounted_ns[MAIN] = accounted_periods * PERIOD_NS
    return profile


@pytest.mark.parametrize("samples", [0, 20, 700, 1300])
def test_a_gross_error_in_time_is_put_down_to_the_timer_and_not_to_idleness(samples):
    [advice] = advise(sampled_of(samples, 1000))
    assert "in step with the timer" in advice


@pytest.mark.parametrize("samples", [850, 1000, 1150])
def test_a_small_error_in_time_needs_no_advice(samples):
    assert advise(sampled_of(samples, 1000)) == []


@pytest.mark.parametrize(("samples", "periods", "text"), [(0, 2, "hardly ran"), (5, 10, "few")])
def test_noise_is_not_put_down_to_the_timer(samples, periods, text):
    [advice] = advise(sampled_of(samples, periods))
    assert text in advice


@pytest.mark.parametrize(
    ("samples", "stolen_periods", "cause"),
    [(1300, 400, "hypervisor"), (1300, 100, "in step"), (700, 400, "in step")],
)
def test_stolen_time_explains_only_an_excess_that_it_covers(samples, stolen_periods, cause):
    [advice] = advise(sampled_of(samples, 1000), stolen_periods * PERIOD_NS)
    assert cause in advice


def test_stolen_time_that_did_no_harm_needs_no_advice():
    assert advise(sampled_of(1000, 1000), 400 * PERIOD_NS) == []


def test_lost_samples_explain_missing_time():
    profile = sampled_of(500, 1000)
    profile.lost["ring_full"] = 500
    [advice] = advise(profile)
    assert "Lower the rate" in advice


@pytest.mark.parametrize("problem", ["cpu_not_covered", "timer_throttled"])
def test_a_missing_timer_explains_missing_time(problem):
    profile = sampled_of(500, 1000)
    profile.problems[problem] = 1
    assert advise(profile) == []
