from hypothesis import given
from hypothesis import strategies as st

from tests.unit.service.batches import PERIOD, POOL, sample, usage
from tidprof.pipeline.batch import Batch
from tidprof.profile.quality import total_quality
from tidprof.service.history import window as window_module
from tidprof.service.history.window import Drain, Window

GRACE = 5
ONE_STACK_BYTES = 158


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(1, 20)), max_size=30))
def test_windows_in_a_row_end_on_time_and_count_each_sample_once(times_and_delays):
    windows = [Window(range(start, start + 10), 0, PERIOD, GRACE) for start in range(0, 60, 10)]
    for now in range(61):
        arrived = [sample(t, f"{t} {delay}") for t, delay in times_and_delays if t + delay == now]
        complete = min([now, *(t for t, delay in times_and_delays if t + delay > now)])
        swept = any(window.wants_sweep(now) for window in windows)
        for window in windows:
            if not window.finished.is_set():
                window.add(Drain({("a",): Batch(POOL, arrived, [usage(1)])}, now, swept, complete))
            assert window.finished.is_set() or now < window.span.stop + GRACE
    totals = [total_quality(window.part(("a",)).unpacked()) for window in windows]
    assert sum(total.samples for total in totals) == len(times_and_delays)
    assert [total.accounted_ns for total in totals] == [10] * 6
    for window in windows:
        for _, stack in window.part(("a",)).unpacked().stacks:
            time, delay = map(int, stack.frames[0].function.split())
            assert time in window.span or delay > GRACE


def test_a_last_sweep_that_is_later_than_the_grace_still_brings_its_waits():
    window, late = Window(range(10), 0, PERIOD, GRACE), 10 + 2 * GRACE
    window.add(Drain({}, 0, True, 0))
    window.add(Drain({}, late, True, 0))
    assert not window.finished.is_set()

    (going_on,) = Batch(POOL, [sample(late, "read")._replace(weight=late)]).unpack()
    window.add(Drain({("a",): Batch(POOL, [], waits=[going_on])}, late + 1, False, late))
    assert window.finished.is_set()
    assert [weight.nanoseconds for weight in window.parts["a",].profile.stacks.values()] == [10]


def test_past_the_limit_only_the_noisy_target_loses_samples(monkeypatch):
    monkeypatch.setattr(window_module, "MAX_BYTES", 4 * ONE_STACK_BYTES)
    window = Window(range(10), 0, PERIOD, GRACE)
    for now in range(8):
        parts = {
            ("noisy",): Batch(POOL, [sample(now, f"f{now}")]),
            ("quiet",): Batch(POOL, [sample(now)]),
        }
        window.add(Drain(parts, now, False, now))

    kept = {group: total_quality(part.unpacked()).samples for group, part in window.parts.items()}
    assert kept == {("noisy",): 3, ("quiet",): 8}
    assert [part.profile.lost.total() for part in window.parts.values()] == [5, 0]
