import pytest

from tests.unit.formats.examples import MAIN, PERIOD_NS, native, profile_of
from tidprof.profile.advice import advise


def sampled_of(samples, accounted_periods):
    profile = profile_of(*[(MAIN, [native("main")], samples)] * bool(samples))
    profile.accounted_ns[MAIN] = accounted_periods * PERIOD_NS
    return profile


def test_time_that_is_missing_from_brief_runs_is_put_down_to_waking():
    [advice] = advise(sampled_of(600, 1000), stints=400_000)
    assert "only 25 µs at a time" in advice


@pytest.mark.parametrize(("samples", "stints"), [(600, 1000), (1300, 400_000)])
def test_no_cause_is_named_without_evidence(samples, stints):
    assert advise(sampled_of(samples, 1000), stints) == []


def test_an_idle_master_is_told_of_its_children_and_not_of_its_threads():
    [advice] = advise(sampled_of(0, 0), busier_children=4)
    assert "4 child processes" in advice
    assert "--children" in advice


@pytest.mark.parametrize("samples", [850, 1000, 1150])
def test_a_small_error_in_time_needs_no_advice(samples):
    assert advise(sampled_of(samples, 1000)) == []


@pytest.mark.parametrize(("samples", "periods", "text"), [(0, 2, "hardly ran"), (5, 10, "few")])
def test_noise_is_not_put_down_to_the_timer(samples, periods, text):
    [advice] = advise(sampled_of(samples, periods))
    assert text in advice


def test_lost_samples_explain_missing_time():
    profile = sampled_of(500, 1000)
    profile.lost["ring_full"] = 500
    [advice] = advise(profile)
    assert "Lower the rate" in advice


@pytest.mark.parametrize("problem", ["cpu_not_covered", "timer_throttled"])
def test_a_missing_timer_explains_missing_time(problem):
    profile = sampled_of(500, 1000)
    profile.problems[problem] = 1
    assert advise(profile, stints=400_000) == []
