from tidprof.pipeline.urgency import CALM_WAKEUP_INTERVAL_NS, Urgency

SECOND = 1_000_000_000


def after(seconds, shortfalls_a_second, urgency=None, start=1):
    urgency = urgency or Urgency()
    for second in range(start, start + seconds):
        urgency.count(second * SECOND, 100, shortfalls_a_second)
    return urgency, urgency.wakeup_interval_ns(second * SECOND)


def test_a_program_is_read_at_once_only_at_first():
    assert after(5, 0)[1] == 0
    assert after(15, 0)[1] == CALM_WAKEUP_INTERVAL_NS


def test_a_rare_lost_name_does_not_make_it_urgent():
    assert after(60, 1)[1] == CALM_WAKEUP_INTERVAL_NS


def test_many_lost_names_do_until_they_stop():
    urgency, _ = after(30, 0)
    assert after(5, 30, urgency, start=31)[1] == 0
    assert after(15, 0, urgency, start=36)[1] == CALM_WAKEUP_INTERVAL_NS
