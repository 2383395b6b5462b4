import contextlib

import pytest

from tests.live.recording import count, parse_folded
from tests.unit.service.batches import PERIOD, add_to, sample
from tidprof.errors import TidprofError
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.formats.pprof import writer as pprof
from tidprof.profile.model import Profile
from tidprof.profile.quality import total_quality
from tidprof.service.config.quantities import SECOND
from tidprof.service.config.settings import HistorySettings
from tidprof.service.history.store import Store
from tidprof.service.http import chunk_sum, render_child
from tidprof.service.http.chunk_sum import Reading, Stretch
from tidprof.service.names import Naming, ThreadFilter


def opened(directory="", retention=1000, max_size=1 << 20):
    return contextlib.closing(Store(HistorySettings(str(directory), retention * SECOND, max_size)))


def fill(store, seconds, groups=(("a",),), size=100):
    for second in seconds:
        store.add(second * SECOND, (second + 1) * SECOND, dict.fromkeys(groups, b"x" * size))


def starts(store):
    return [interval.start // SECOND for interval in store.everything()]


def files(directory):
    return sorted(str(p.relative_to(directory)) for p in directory.rglob("*") if p.is_file())


def test_the_layout_is_the_documented_one_and_is_found_again(tmp_path):
    with opened(tmp_path) as store:
        fill(store, [5], [(), ("a",), ("a", "b")])
    names = ["chunks/5000-6000.pb.gz", "chunks/a/5000-6000.pb.gz", "chunks/a/b/5000-6000.pb.gz"]
    assert files(tmp_path) == names
    with opened(tmp_path) as store:
        (interval,) = store.overlapping(0, 5 * SECOND + 1)
        assert store.chunks_of(interval)["a", "b"] == str(tmp_path / names[2])
        assert store.overlapping(0, 5 * SECOND) == store.overlapping(6 * SECOND, 9 * SECOND) == []


def test_the_oldest_go_first_and_only_its_own_files_go(tmp_path):
    (tmp_path / "chunks").mkdir()
    (tmp_path / "chunks" / "keep.pb.gz").write_bytes(b"")
    with opened(tmp_path, max_size=3 * 4096) as store:
        fill(store, range(10))
        assert (starts(store), store.sizes()) == ([7, 8, 9], {"disk": 3 * 4096, "memory": 0})
        with pytest.raises(OSError, match="max_size"):
            fill(store, [10], size=4 * 4096)
        assert starts(store) == [7, 8, 9]
        fill(store, [1009])
        assert starts(store) == [9, 1009]
    assert {path.name for path in (tmp_path / "chunks").iterdir()} == {"a", "keep.pb.gz"}


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_noisy_target_costs_a_quiet_one_no_history(tmp_path, on_disk):
    def held(store, target):
        return [i.start // SECOND for i in store.everything() if (target,) in store.chunks_of(i)]

    def gone_until(store):
        return store.gone_until(["noisy", "quiet"], lambda _: True)

    directory = tmp_path if on_disk else ""
    with opened(directory, max_size=60 * 4096) as store:
        for second in range(20):
            chunks = {("noisy",): bytes(10 * 4096), ("quiet",): bytes(4096)}
            store.add(second * SECOND, (second + 1) * SECOND, chunks)
        assert held(store, "quiet") == [*range(20)]
        assert held(store, "noisy") == [*range(16, 20)]
        assert gone_until(store) == {"noisy": 16 * SECOND, "quiet": 0}
    if on_disk:
        with opened(directory, max_size=60 * 4096) as store:
            assert gone_until(store) == {"noisy": 16 * SECOND, "quiet": 0}
            fill(store, [2000])
        assert files(tmp_path) == ["chunks/a/2000000-2001000.pb.gz"]


def test_in_memory_both_limits_hold():
    with opened(retention=5, max_size=10_000) as store:
        fill(store, range(20))
        assert starts(store) == [*range(14, 20)]
        fill(store, range(20, 23), size=4000)
        assert starts(store) == [21, 22]


def test_a_clock_that_is_set_back_gives_no_twins(tmp_path):
    with opened(tmp_path) as store:
        fill(store, [5, 6, 3, 5])
        assert (starts(store), len(files(tmp_path))) == ([3, 5, 6], 3)


def test_what_cannot_be_written_is_held_and_written_later(tmp_path):
    with opened(tmp_path) as store:
        (obstacle := tmp_path / "chunks" / "a").write_bytes(b"")
        with pytest.raises(FileExistsError):
            fill(store, [1], [(), ("a",)])
        assert store.chunks_of(store.everything()[0])["a",] == b"x" * 100
        obstacle.unlink()
        fill(store, [2])
        assert (len(files(tmp_path)), store.sizes()["memory"]) == (3, 0)


def test_two_agents_cannot_share_a_directory(tmp_path):
    with opened(tmp_path), pytest.raises(TidprofError, match="another tidprof"):
        opened(tmp_path)


def job_for(stretches, ending, stride):
    reading = Reading(Profile(0, 1), stretches, ThreadFilter((), Naming()), frozenset("a"), set())
    return render_child.Job([reading], ending, stride)


@pytest.mark.parametrize(("stride", "shown"), [(1, 40), (8, 5), (None, 10)])
def test_a_long_query_may_be_thinned_and_says_so(monkeypatch, stride, shown):
    add_to(part := Profile(0, PERIOD), [sample()])
    chunk = pprof.render(part)
    monkeypatch.setattr(chunk_sum, "COMFORTABLE_SIZE", 11 * len(chunk))
    job = job_for([Stretch(n, n + 1, {("a",): chunk}) for n in range(40)], ".pb.gz", stride)
    profile = pprof_reader.parse(render_child.render(job))
    assert total_quality(profile).samples == profile.duration_ns == shown
    assert any(f"{shown} of the 40" in note for note in profile.notes) == (shown < 40)


def test_folded_history_is_right_across_a_change_of_rate():
    def second_of(function, rate):
        part = Profile(0, SECOND // rate)
        each = [
            sample(function=f"{function}{n}")._replace(weight=part.period_ns) for n in range(rate)
        ]
        add_to(part, each)
        return Stretch(0, SECOND, {("a",): pprof.render(part)})

    stretches = [second_of("slow", 99), second_of("fast", 149)]
    job = job_for(stretches, ".folded", 1)
    lines = parse_folded(render_child.render(job).decode())

    assert len(lines) == 99 + 149
    assert count(lines, lambda line: "slow" in line.frames[0]) == count(lines) / 2 == 149
