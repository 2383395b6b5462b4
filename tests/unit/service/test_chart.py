"""The status page's chart, from the chunks to its numbers."""

import base64
import zlib
from array import array
from collections import Counter

import pytest

from tests.unit.service.test_store import opened
from tidprof.formats.pprof import writer as pprof
from tidprof.profile.model import Profile, Thread
from tidprof.service.config.quantities import SECOND
from tidprof.service.history import usage_index
from tidprof.service.history.usage import UsageMeter
from tidprof.service.history.usage_index import UsageIndex
from tidprof.service.http.pages.chart import Measured, chart_data
from tidprof.service.names import Naming


def accounting(**seconds):
    threads = (Thread(1, 2 + n, "app", name) for n, name in enumerate(seconds))
    return Counter(dict(zip(threads, (round(s * SECOND) for s in seconds.values()), strict=True)))


def lanes_of(data):
    """By target and label: the mean and the peak of each slice."""
    values = iter(array("f", zlib.decompress(base64.b64decode(data["values"][1]))))
    return {
        (target["name"], lane["label"]): [[next(values) for _ in data["held"]] for _ in range(2)]
        for target in data["targets"]
        for lane in target["lanes"]
    }


def test_a_brief_burst_has_a_lane_and_its_full_height_in_a_day_of_busier_threads():
    measure = UsageMeter(Naming()).measure
    steady = accounting(**dict.fromkeys("abcdefghijklmnopqrst", 0.5))
    usages = [measure(steady.items())] * 8640
    usages[5000] = measure((steady + accounting(burst=10)).items())
    intervals = [
        Measured(n * 10 * SECOND, (n + 1) * 10 * SECOND, {("web",): u})
        for n, u in enumerate(usages)
    ]
    del intervals[100:200]
    data = chart_data(intervals, ["web", "idle"], 10 * SECOND)

    lanes, at = lanes_of(data), 50_000_000 // data["sliceMs"]
    mean, peak = lanes["web", "burst"]
    assert (peak[at], mean[at]) == pytest.approx((1, 10_000 / data["sliceMs"]), abs=1e-3)
    assert sum(peak) == peak[at]
    assert data["held"][1_500_000 // data["sliceMs"]] == 0
    parts = [mean[at] for (target, label), (mean, _) in lanes.items() if target == "web"]
    assert parts[0] == pytest.approx(sum(parts[1:]), abs=1e-2)
    assert max(lanes["idle", "all threads"][1]) == 0


def test_a_chunk_of_two_targets_counts_for_each():
    measure = UsageMeter(Naming()).measure
    usage = {
        ("a",): measure(accounting(t=0.25).items()),
        ("a", "b"): measure(accounting(t=0.5).items()),
    }
    lanes = lanes_of(chart_data([Measured(0, SECOND, usage)], "ab", SECOND))
    assert (lanes["a", "t"], lanes["b", "t"]) == ([[0.75]] * 2, [[0.5]] * 2)


def indexed(directory, naming):
    with opened(directory) as store:
        index = UsageIndex(store, pytest.fail)
        index.use(naming)
        assert index.is_complete.wait(60)
        index.save()
        return [
            {
                label[1]: s
                for u in each.usage.values()
                for label, s in zip(u.labels, array("f", u.seconds), strict=True)
            }
            for each in store.everything()
        ]


def test_stored_chunks_are_read_once_for_each_naming(tmp_path, monkeypatch):
    chunk = pprof.render(Profile(0, 1, accounted_ns=accounting(w1=0.25, w2=0.5, é=0.125)))
    with opened(tmp_path) as store:
        store.add(0, SECOND, {("a",): chunk})
    folded = [{"w*": 0.75, "é": 0.125}]
    assert indexed(tmp_path, Naming()) == folded
    with monkeypatch.context() as patch:
        patch.setattr(usage_index, "Helper", None)
        assert indexed(tmp_path, Naming()) == folded
    assert indexed(tmp_path, Naming(fold_numbers=False)) == [{"w1": 0.25, "w2": 0.5, "é": 0.125}]
    (tmp_path / usage_index.CACHE_NAME).write_bytes(b"\x1f\x8b damaged")
    (tmp_path / "chunks/a/1000-2000.pb.gz").write_bytes(chunk[:40])
    assert indexed(tmp_path, Naming()) == [*folded, {}]
