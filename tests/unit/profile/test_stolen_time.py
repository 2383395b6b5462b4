import pytest

from tests.unit.formats.examples import MAIN, PERIOD_NS, WORKER, native, profile_of, wait
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.formats.pprof import writer as pprof
from tidprof.profile.filters import keep_threads
from tidprof.profile.model import Stack
from tidprof.profile.quality import quality_line, total_quality
from tidprof.profile.stolen_time import HostTime, leave_out_stolen_time


def corrected(samples, stolen_periods, busy_periods=1000):
    """The kernel has accounted for 1,000 periods."""
    profile = profile_of((MAIN, [native("f")], samples // 2), (WORKER, [native("g")], samples // 2))
    profile.add(MAIN, Stack((wait(),)), 5 * 10**9)
    profile.accounted_ns.update(dict.fromkeys((MAIN, WORKER), 500 * PERIOD_NS))
    leave_out_stolen_time(profile, HostTime(busy_periods * PERIOD_NS, stolen_periods * PERIOD_NS))
    return profile


@pytest.mark.parametrize(
    ("samples", "stolen", "busy", "reported"),
    [
        (1300, 400, 1000, 1000),
        (1300, 100, 1000, 1200),
        (1300, 0, 1000, 1300),
        (700, 400, 1000, 700),
        # This is within chance.
        (1020, 400, 1000, 1020),
        # Nearly all of it was stolen from other programs.
        (1300, 400, 100_000, 1300),
    ],
)
def test_only_an_excess_that_stolen_time_explains_is_left_out(samples, stolen, busy, reported):
    total = total_quality(corrected(samples, stolen, busy))

    assert total.on_cpu_ns == pytest.approx(reported * PERIOD_NS, rel=1e-6)
    assert (total.samples, total.waited_ns.total()) == (samples + 1, 5 * 10**9)


def test_the_quality_line_shows_the_raw_comparison_even_when_saved_and_narrowed():
    profile = keep_threads(pprof_reader.parse(pprof.render(corrected(1300, 400))), MAIN.__eq__)

    assert quality_line(profile, total_quality(profile))[1] == (
        "sampled 6.50 s of 5.00 s accounted by the kernel (130.0%), less 1.50 s stolen",
        False,
    )
