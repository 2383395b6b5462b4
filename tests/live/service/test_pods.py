"""The service's metrics, routes and pages for targets that are chosen by pod."""

import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.consumers.browser import chromium
from tests.live.containers import container, name_in_cri_o
from tests.live.recording import count
from tests.live.sampled_time import about
from tests.live.service.serving import serving
from tests.live.service.workers import own_cgroup, unique_name
from tidprof.formats.pprof import reader as pprof_reader

pytestmark = pytest.mark.xdist_group("pods")
RATE = 499
SAMPLES = "tidprof_samples_total"
CONFIG = """
frequency = {rate}
history.directory = "state"
history.resolution = "1s"
targets.pods.pod = "{shop}/*"
# Its own labels of these names stay its own.
targets.plain = {{ pid = {pid}, labels = {{ pod = "given" }} }}
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    shop, config = unique_name(), tmp_path_factory.mktemp("pods") / "tidprof.toml"
    with (
        own_cgroup() as root,
        container(root, name_in_cri_o(shop, "web-1", "app")) as web,
        container(root, name_in_cri_o(shop, "db-<i>", "store")) as database,
    ):
        config.write_text(CONFIG.format(rate=RATE, shop=shop, pid=web.pid))
        with serving("--config", config) as served:
            web.do("first 0.4")
            database.do("second 0.8")
            time.sleep(2.2)
            yield SimpleNamespace(served=served, shop=shop, web=web, database=database)


def test_metrics_have_the_labels_only_where_a_target_is_chosen_by_them(node):
    scrape, web = node.served.scrape(), {"namespace": node.shop, "pod": "web-1", "container": "app"}
    functions = "tidprof_function_cpu_seconds_total"

    assert scrape.total(SAMPLES, target="pods", **web) in about(0.4, RATE)
    cpu = scrape.by("container", "tidprof_thread_cpu_seconds_total", target="pods")
    assert cpu == pytest.approx({"app": 0.4, "store": 0.8}, abs=0.02)
    assert round(scrape.total(functions, container="store") * RATE) in about(0.8, RATE)
    (plain,) = scrape.select(SAMPLES, target="plain")
    assert plain.labels == {
        "target": "plain",
        "process": "phases",
        "thread": "phases",
        "pod": "given",
    }


@pytest.mark.parametrize("query", ["pod=web-*", "container=app", "pod={}/web-1&namespace={}"])
def test_the_past_is_narrowed(node, query):
    lines = node.served.folded("target=pods&" + query.replace("{}", node.shop))

    assert count(lines, lambda line: line.holds("first")) in about(0.4, RATE)
    assert count(lines, lambda line: line.holds("second")) == 0


def test_a_name_that_matches_nothing_lists_those_there_are(node):
    answer = node.served.get("/profile?pod=web", {"Accept": "text/html"})

    assert answer.status == 404
    assert f"{node.shop}/web-1/app" in answer.text
    assert "db-<i>" not in answer.text


def test_the_status_page_narrows_and_its_links_keep_that(node):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(node.served.url)
        lanes = "JSON.parse(document.getElementById('data').textContent).targets[0].lanes"
        assert page.evaluate(lanes)[0]["seconds"] == pytest.approx(1.2, abs=0.05)
        page.get_by_role("link", name="db-<i>").click()

        assert "db-<i>" in page.inner_text("#narrowed")
        assert page.evaluate(lanes)[0]["seconds"] == pytest.approx(0.8, abs=0.05)
        assert "web-1" not in page.inner_text("main")
        assert page.locator("#target-plain").count() == 0
        box = page.locator("#chart-pods canvas").first.bounding_box()
        page.mouse.move(box["x"] + 2, box["y"] + 30)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 2, box["y"] + 30, steps=3)
        page.mouse.up()
        page.wait_for_url("**/profile?*")

        assert parse_qs(urlsplit(page.url).query)["pod"] == ["db-<i>"]
        assert "pod db-<i>" in page.inner_text("#scope")


def test_a_capture_is_narrowed_and_has_the_labels(node):
    node.web.send("first 1")
    node.database.send("second 1")
    answer = node.served.get("/debug/pprof/profile?seconds=1&target=pods&container=store")
    profile = pprof_reader.parse(answer.body)

    assert {each.container_name for each, _ in profile.stacks} == {(node.shop, "db-<i>", "store")}
