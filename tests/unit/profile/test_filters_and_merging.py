from tests.unit.formats.examples import MAIN, WORKER, mixed_profile, native, profile_of
from tidprof.formats.folded import reader as folded_reader
from tidprof.formats.folded import writer as folded
from tidprof.profile import filters
from tidprof.profile.frame_options import without_interpreter
from tidprof.profile.merging import merged
from tidprof.profile.model import Stack, Tick, Weight
from tidprof.profile.totals import function_totals


def timed(profile):
    profile.timeline = [Tick(5, 7, *key) for key in profile.stacks]
    return profile


def test_hidden_machinery_leaves_its_time_to_the_code_that_it_runs():
    f, machinery = native("f"), native("eval")._replace(is_machinery=True)
    profile = timed(profile_of((MAIN, [machinery, f, machinery], 2), (MAIN, [f], 1)))
    hidden = without_interpreter(profile)
    assert hidden.stacks == {(MAIN, Stack((f,))): Weight(3, 30_000_000)}
    assert [tick.stack for tick in hidden.timeline] == [Stack((f,))] * 2
    assert len(profile.stacks) == 2


def test_threads_take_their_accounting_and_ticks_with_them():
    worker = filters.keep_threads(timed(mixed_profile()), lambda thread: thread == WORKER)
    assert {tick.thread for tick in worker.timeline} == set(worker.accounted_ns) == {WORKER}


def test_a_choice_of_stacks_has_no_accounting():
    cut = filters.keep_stacks(mixed_profile(), lambda stack: bool(stack.cut))
    assert (len(cut.stacks), cut.is_accounted, cut.accounted_ns) == (1, False, {})


def test_merging_adds_up_and_keeps_each_sample_at_its_time():
    early, late = timed(mixed_profile()), timed(mixed_profile())
    late.start_ns += 10**10
    total = merged([late, early])
    assert (total.start_ns, total.duration_ns) == (early.start_ns, 12 * 10**9)
    assert {tick.offset_ns for tick in total.timeline} == {5, 10**10 + 5}
    assert (total.accounted_ns[MAIN], total.lost.total()) == (1_220_000_000, 4)
    assert total.notes == early.notes
    assert merged([early, mixed_profile()]).timeline == []


def test_a_folded_function_joins_its_namesake():
    read = folded_reader.parse(folded.render(mixed_profile()), folded_reader.Hints(rate=50))
    total = merged([mixed_profile(), read])
    hottest = function_totals(total)[0]
    assert (hottest.frame.function, hottest.self_samples) == ("render", 80)
    assert hottest.self_ns == 1_200_000_000
    assert "different rates" in total.notes[-1]
