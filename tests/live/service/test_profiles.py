"""Profiles over HTTP: the next seconds, the past, and the status page."""

import contextlib
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.consumers import pprof as go_pprof
from tests.consumers.browser import FlameGraphPage, chromium
from tests.live.recording import count
from tests.live.running import Running
from tests.live.sampled_time import about
from tests.live.service.serving import serving
from tests.live.service.workers import Worker, unique_name
from tests.live.workloads import build
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.quality import total_quality


def holding(lines, function):
    return count(lines, lambda line: line.holds(function))


def config_for(tmp_path, name, history=""):
    config = tmp_path / "tidprof.toml"
    config.write_text(f'[history]\nresolution = "1s"\n{history}\n[targets.a]\nprocess = "{name}"\n')
    return config


def test_overlapping_captures_each_get_their_own_window(tmp_path):
    with Worker() as worker, serving("-p", worker.pid, "-F", 499) as served:
        worker.do("first 0.3")
        idle = served.get("/debug/pprof/profile?seconds=1")
        worker.send("second 600")
        time.sleep(0.2)
        with ThreadPoolExecutor() as pool:
            queries = ("seconds=2", "seconds=1&target=default", "seconds=1&thread=nobody")
            answers = list(pool.map(served.get, (f"/debug/pprof/profile?{q}" for q in queries)))
    assert [answer.status for answer in (idle, *answers)] == [200] * 4
    long, short, narrowed = (pprof_reader.parse(answer.body) for answer in answers)
    assert (long.duration_ns, short.duration_ns) == (2 * 10**9, 10**9)
    for profile in (long, short):
        quality = total_quality(profile)
        assert 0.05 * profile.duration_ns < quality.accounted_ns < 1.1 * profile.duration_ns
        assert quality.samples in about(quality.accounted_ns / 1e9, 499)
    assert not narrowed.stacks
    assert not pprof_reader.parse(idle.body).stacks
    (tmp_path / "idle.pb.gz").write_bytes(idle.body)
    (tmp_path / "busy.pb.gz").write_bytes(answers[0].body)
    go_pprof.run("-raw", tmp_path / "idle.pb.gz")
    functions = go_pprof.top(tmp_path / "busy.pb.gz")
    assert "second" in functions
    assert "first" not in functions
    addresses = [f.address for _, stack in long.stacks for f in stack.frames]
    assert max(addresses) < 1 << 32


def test_the_past_is_told_apart_and_survives_restarts_and_crashes(tmp_path):
    name = unique_name()
    config = config_for(tmp_path, name, 'directory = "state"')
    with Worker(name) as worker:
        with serving("--config", config, "-F", 499, status=-9) as served:
            began = time.time()
            worker.do("first 0.4")
            time.sleep(1.1)
            middle = time.time()
            time.sleep(1.1)
            served.tidprof.process.kill()
        chunks = tmp_path / "state" / "chunks"
        whole = max((chunks / "a").glob("*.pb.gz"), key=lambda path: path.stat().st_size)
        (torn := chunks / "a" / "1000-2000.pb.gz.partial").write_bytes(whole.read_bytes()[:50])
        with serving("--config", config, "-F", 499) as served:
            worker.do("second 0.4")
        with serving("--config", config) as served:
            early, late = (
                served.folded(f"from={began}&to={middle}"),
                served.folded(f"from={middle}"),
            )
            assert "first" in go_pprof.top(whole)
            whole.write_bytes(b"")
            damaged = pprof_reader.parse(served.get("/profile?format=pprof").body)
            gone = served.get("/profile?from=2001-01-01T00:00:00Z&to=2001-01-01T01:00:00%2B00:30")
    assert not torn.exists()
    assert holding(early, "first") in about(0.4, 499)
    assert holding(late, "second") in about(0.4, 499)
    assert holding(early, "second") == holding(late, "first") == 0
    assert damaged.problems["history_chunk_unreadable"] == 1
    assert damaged.stacks
    assert gone.status == 404
    assert f"It holds {time.strftime('%Y-%m-%d', time.gmtime(began - 60))[:4]}" in gone.text


def test_chunks_neither_miss_nor_share_a_sample(tmp_path):
    name = unique_name()
    with Worker(name) as worker, serving("--config", config_for(tmp_path, name)) as served:
        worker.do("first 2.5")
        time.sleep(0.5)
        scrape, answer = served.scrape(), served.get("/profile?last=1h&format=pprof")
    quality = total_quality(pprof_reader.parse(answer.body))
    assert quality.samples == scrape.total("tidprof_samples_total") > 100
    accounted = scrape.total("tidprof_thread_cpu_seconds_total")
    assert quality.accounted_ns / 1e9 == pytest.approx(accounted)


def test_a_full_disk_costs_neither_the_old_history_nor_the_new(tmp_path):
    name, disk = unique_name(), tmp_path / "disk"
    disk.mkdir()
    config = config_for(tmp_path, name, 'directory = "disk"')
    # The small disk exists only in the agent's own mount namespace, and goes with it.
    mount = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=1m x "$0" && exec "$@"',
        disk,
    )
    with Worker(name) as worker, serving("--config", config, prefix=mount) as served:
        worker.do("first 0.5")
        time.sleep(1.5)
        filler = f"/proc/{served.pid}/root{disk}/filler"
        subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True)
        worker.do("second 0.5")
        served.scrape_until(
            lambda s: s.total("tidprof_problems_total", kind="history_write_failed")
        )
        during = served.folded("last=1h")
        os.unlink(filler)
        served.scrape_until(
            lambda scrape: not scrape.total("tidprof_history_bytes", place="memory")
        )
        after = served.folded("last=1h")
        served.tidprof.await_line("No space left on device", stream="stderr")
    for lines in (during, after):
        assert holding(lines, "first") in about(0.5, 99)
        assert holding(lines, "second") in about(0.5, 99)
    assert served.tidprof.stderr.count("No space left") == 1


def test_a_browser_follows_the_status_page_to_a_threads_flame_graph(tmp_path):
    (config := tmp_path / "tidprof.toml").write_text('[auth]\ntoken_file = "token"\n')
    with Running(build("threads.c"), "odd_names", 0.2) as workload, chromium() as browser:
        workload.await_line("ready")
        with serving("--config", config, "-p", workload.pid, "-F", 499) as served:
            login = {"username": "anyone", "password": (tmp_path / "token").read_text().strip()}
            with contextlib.closing(browser.new_context(http_credentials=login)) as context:
                page, complaints = context.new_page(), []
                page.on("console", lambda said: complaints.append(said.text))
                workload.send()
                workload.await_json()
                page.goto(served.url)
                assert page.locator("b").count() == 0
                page.get_by_role("link", name="</script><b>").click()
                one = FlameGraphPage(page).frames()
                page.go_back()
                page.get_by_role("button", name="Flame graph").click()
                every = FlameGraphPage(page).frames()
    assert not complaints
    assert "steady" in {frame.name for frame in one}
    assert one[0].samples in about(0.2, 499)
    assert every[0].samples in about(0.6, 499)
