"""Noisy targets, many scrapers, and other users of the host."""

import gzip
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.recording import count
from tests.live.running import Running, let_run
from tests.live.sampled_time import about
from tests.live.service.serving import serving
from tests.live.service.workers import Worker
from tests.live.tools import default_node
from tests.live.workloads import WORKLOADS, build
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.quality import total_quality

NOBODY, CALLER = 65534, 54321
STACK_ROUTES = ("/", "/profile", "/debug/pprof/profile?seconds=0.1")
ASK_AS = """
import encodings.idna, http.client, json, os, sys
os.setuid(int(sys.argv[1]))
def status(path):
    connection = http.client.HTTPConnection(sys.argv[2])
    connection.request("GET", path)
    return connection.getresponse().status
print(json.dumps([status(path) for path in sys.argv[3:]]))
"""


def statuses(user, served, paths):
    with Running(sys.executable, "-c", ASK_AS, user, served.address, *paths) as client:
        return json.loads(client.await_line("["))


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0"])
def test_without_a_token_stacks_are_for_root_and_the_caller_of_sudo(listen):
    environment = os.environ | {"SUDO_UID": str(CALLER), "SUDO_GID": str(CALLER)}
    with Worker() as worker, serving("-p", worker.pid, listen=listen, env=environment) as served:
        assert statuses(NOBODY, served, STACK_ROUTES) == [403] * 3
        assert statuses(NOBODY, served, ["/metrics", "/healthz"]) == [200] * 2
        for user in (0, CALLER):
            assert statuses(user, served, STACK_ROUTES) == [200] * 3


def test_public_serves_anyone(tmp_path):
    (config := tmp_path / "tidprof.toml").write_text("auth.public = true\n")
    with Worker() as worker, serving("-p", worker.pid, "--config", config) as served:
        assert statuses(NOBODY, served, STACK_ROUTES) == [200] * 3


def test_every_one_of_many_scrapes_at_once_is_answered():
    with Worker() as worker, serving("-p", worker.pid) as served, ThreadPoolExecutor(200) as pool:
        answers = list(pool.map(served.get, ["/metrics"] * 200))
        repeated = served.get("/debug/pprof/profile?" + "&".join(["seconds=0.1"] * 500))
        differing = served.get("/debug/pprof/profile?seconds=1&seconds=2")

    assert {answer.status for answer in answers} == {200}
    assert (repeated.status, differing.status) == (200, 400)


def test_anonymous_functions_have_series_of_their_own():
    script = WORKLOADS / "node/anonymous.js"
    with Running(default_node(), script) as node, serving("-p", node.pid, "-F", 499) as served:
        scrape = served.scrape_until(lambda each: each.total("tidprof_samples_total") > 700)
    seconds = scrape.by("function", "tidprof_function_cpu_seconds_total", module=str(script))

    assert seconds.keys() == {"(anonymous):2", "(anonymous):3"}
    assert seconds["(anonymous):2"] > 1.5 * seconds["(anonymous):3"]


def test_a_scraped_profile_fits_pyroscope_and_keeps_its_totals():
    with Running(build("varied.c"), 400) as noisy, serving("-p", noisy.pid, "-F", 2999) as served:
        let_run(noisy.pid, 0.5)
        paths = [f"/debug/pprof/profile?seconds=3&thin={flag}" for flag in (1, 0)]
        with ThreadPoolExecutor(2) as pool:
            thin, whole = (answer.body for answer in pool.map(served.get, paths))
    totals = [total_quality(pprof_reader.parse(body)) for body in (thin, whole)]

    assert len(gzip.decompress(thin)) <= 2_000_000 < len(gzip.decompress(whole))
    assert totals[0].sampled_ns == pytest.approx(totals[1].sampled_ns, rel=0.1)


@pytest.mark.tier("rest")
def test_the_flame_graph_of_very_many_stacks_is_thinned():
    with Running(build("varied.c"), 100) as noisy, serving("-p", noisy.pid, "-F", 4999) as served:
        let_run(noisy.pid, 25)
        noisy.process.kill()
        page = served.get("/profile")

    assert page.status == 200, page.text
    assert "too many distinct stacks" in page.text


def test_a_noisy_target_costs_a_quiet_one_neither_samples_nor_history(tmp_path):
    with Running(build("varied.c"), 600) as noisy, Worker() as quiet:
        (config := tmp_path / "tidprof.toml").write_text(
            f'[history]\ndirectory = "state"\nresolution = "1s"\nmax_size = "200kB"\n'
            f"[targets.noisy]\npid = {noisy.pid}\n[targets.quiet]\npid = {quiet.pid}\n"
        )
        with serving("--config", config, "-F", 499) as served:
            quiet.do("first 0.2")
            # The ring is full after a second of this.
            os.kill(served.pid, signal.SIGSTOP)
            let_run(noisy.pid, 1.5)
            quiet.do("second 0.2")
            os.kill(served.pid, signal.SIGCONT)
            let_run(noisy.pid, 4)
            sampled = served.scrape().total("tidprof_samples_total", target="quiet")
            lost = served.scrape().total("tidprof_samples_lost_total")
            lines, answer = (
                served.folded("target=quiet"),
                served.get("/profile?format=pprof&target=quiet"),
            )
            both = pprof_reader.parse(served.get("/profile?format=pprof").body)

    assert lost > 0
    assert not pprof_reader.parse(answer.body).lost
    assert count(lines) == sampled
    assert count(lines, lambda line: line.holds("second")) in about(0.2, 499)
    assert [note.split("'")[1] for note in both.notes if "To make room" in note] == ["noisy"]
