import pytest

from tests.live.chance import likely_hits
from tests.unit.formats.examples import MAIN, PERIOD_NS, WORKER, native, profile_of
from tidprof.profile.quality import quality_by_thread
from tidprof.profile.thinning import THINNED_NOTE, thinned
from tidprof.profile.totals import function_totals


def test_shares_totals_hot_stacks_and_quiet_threads_survive():
    rare = ((MAIN, [native("ab"[n % 4 == 0]), native(f"f{n}")], 1) for n in range(20_000))
    quiet = [(WORKER, [native(f"g{n}")], 1) for n in range(50)]
    whole = profile_of(*rare, (MAIN, [native("hot")], 500), *quiet)
    profile = thinned(whole, 0.1)

    assert len(profile.stacks) <= len(whole.stacks) / 10
    assert (profile.notes, whole.notes) == ([THINNED_NOTE], [])
    threads = quality_by_thread(profile)
    assert threads[WORKER] == quality_by_thread(whole)[WORKER]
    assert threads[MAIN].sampled_ns == pytest.approx(20_500 * PERIOD_NS, rel=0.002)
    totals = {each.frame.function: each.total_samples for each in function_totals(profile)}
    assert totals["hot"] == 500
    kept = len(profile.stacks) - 51
    assert round(totals["b"] / 20_000 * kept) in likely_hits(kept, 0.25)
