"""Profiles that Go's runtime writes, read by us and by Go's own pprof."""

import gzip
import io
import subprocess
from pathlib import Path

import pytest

from tests.consumers import pprof as go
from tests.unit.formats.examples import MAIN, mixed_profile, native, profile_of
from tidprof.cli.terminal_report import print_report
from tidprof.errors import TidprofError
from tidprof.formats.folded import writer as folded
from tidprof.formats.pprof import messages
from tidprof.formats.pprof import writer as pprof
from tidprof.formats.pprof.reader import parse
from tidprof.formats.pprof.tables import read_tables
from tidprof.profile.model import Profile, Stack
from tidprof.profile.quality import duration_text, total_quality
from tidprof.profile.totals import function_totals


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")
    source = Path(__file__).parents[2] / "workloads/self_profile.go"
    subprocess.run(["go", "build", "-o", "program", source], cwd=directory, check=True)
    subprocess.run(["./program"], cwd=directory, check=True)
    return directory


def without_extras(profile):
    data = gzip.decompress(pprof.render(profile))
    return data[: read_tables(data).last_string_offset]


def test_every_function_has_the_counts_that_go_gives_it(written):
    profile = parse((written / "cpu").read_bytes())
    expected = {
        name.removesuffix(" (inline)").removesuffix(" (partial-inline)"): counts
        for name, counts in go.top(written / "cpu").items()
    }
    ours = {f.frame.function: (f.self_samples, f.total_samples) for f in function_totals(profile)}
    assert ours == expected
    assert b";main.work;main.mix_[i] " in folded.render(profile)
    assert (profile.mode, profile.period_ns, profile.notes) == ("cpu", 10**7, [])
    assert "worker" in {thread.name for thread, _ in profile.stacks}


def test_a_block_profile_is_time_off_the_cpu(written):
    profile = parse((written / "block").read_bytes())
    waited = {f.frame.function: f.total_ns for f in function_totals(profile)}
    assert profile.mode == "off-cpu"
    assert waited["main.main"] > 0
    total, report = total_quality(profile), io.StringIO()
    print_report(profile, report)
    assert total.on_cpu_ns == 0
    assert report.getvalue().splitlines()[3].split()[:3] == [
        "100.0%",
        *duration_text(total.sampled_ns).split(),
    ]


@pytest.mark.parametrize(("period", "each_ns"), [(1, 1), (10**15, 10**15), (1, 10**7)])
def test_an_absurd_period_is_read_by_the_counts(period, each_ns):
    written = Profile(0, period)
    written.add(MAIN, Stack((native("f"),)), 40 * each_ns, 40)
    profile = parse(without_extras(written))
    (weight,) = profile.stacks.values()

    assert weight.samples == 40
    assert weight.nanoseconds == 40 * profile.period_ns == pytest.approx(4e8, rel=0.02)


def test_a_heap_profile_is_refused(written):
    with pytest.raises(TidprofError, match=r"alloc_space/bytes.*only profiles of time"):
        parse((written / "heap").read_bytes())


def test_the_standard_fields_alone_give_threads_cuts_and_unnamed_frames():
    profile = parse(without_extras(mixed_profile()))
    assert b"app;worker;[cut: no_rule];[unknown jit];[libc.so.6+0x2f00] 10\n" in folded.render(
        profile
    )
    assert sum(not frame.named for _, stack in profile.stacks for frame in stack.frames) == 2


def test_unpacked_fields_and_bare_addresses():
    location = messages.Location(id=9, address=0xABC).SerializeToString()
    # Location 9, and the values 4 and 40, each as a field of its own.
    added = messages.Profile(location=[location], sample=[b"\x08\x09\x10\x04\x10\x28"])
    data = without_extras(profile_of()) + added.SerializeToString()
    assert folded.render(parse(data)) == b"[unknown+0xabc] 4\n"


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (b"\x08\x63\x12\x02\x01\x01", "sample 2: there is no location 99"),
        (b"\x08\x01\x12\x01\x01", "sample 2: it has 1 values for 2 types"),
        (messages.Sample(value=[-1, -1]).SerializeToString(), "difference of two profiles"),
    ],
)
def test_a_bad_sample_is_named(sample, cause):
    data = without_extras(profile_of((MAIN, [native("f")], 1)))
    with pytest.raises(TidprofError, match=cause):
        parse(data + messages.Profile(sample=[sample]).SerializeToString())
