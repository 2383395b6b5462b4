"""From the status page to a burst that has passed and to a lock, in real browsers."""

import contextlib
import json
import re
import sys
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.bench import baseline
from tests.consumers.browser import FlameGraphPage, chromium
from tests.live.recording import count
from tests.live.running import Running
from tests.live.sampled_time import about
from tests.live.service.serving import serving
from tests.live.workloads import WORKLOADS

pytestmark = pytest.mark.xdist_group("on-call")
SHOP = WORKLOADS / "python/shop.py"
BURST_SECONDS, RATE = 1, 199
CONFIG = """
frequency = {rate}
history.directory = "state"
history.resolution = "1s"
targets.shop = {{ pid = {shop}, waits = true }}
targets.staging.pid = {staging}
"""
BROWSER = {"Accept": "text/html,*/*"}


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """Two targets run one program. One of them has had a burst, between two calm spells."""
    config = tmp_path_factory.mktemp("on-call") / "tidprof.toml"
    with Running(sys.executable, SHOP) as shop, Running(sys.executable, SHOP) as staging:
        shop.await_line("ready")
        staging.await_line("ready")
        config.write_text(CONFIG.format(rate=RATE, shop=shop.pid, staging=staging.pid))
        with serving("--config", config) as served:
            started = time.time()
            time.sleep(2 + -time.time() % 1)
            began = int(time.time())
            shop.send(str(BURST_SECONDS))
            shop.await_line("done")
            ended = int(time.time()) + 1
            time.sleep(ended + 1.2 - time.time())
            chart = f"{served.url}/?from={started}&to={ended + 1}"
            yield SimpleNamespace(served=served, began=began, ended=ended, chart=chart)


@contextlib.contextmanager
def chromium_page(**options):
    complaints = []
    with chromium() as browser:
        page = browser.new_context(
            **{"viewport": {"width": 1280, "height": 900}} | options
        ).new_page()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda said: "status of 4" in said.text or complaints.append(said.text))
        yield page
    assert not complaints


def firefox_page():
    from tests.consumers import marionette

    return marionette.firefox_page()


def open_status(page, address):
    page.goto(address)
    page.wait_for_function("document.getElementById('instruction').textContent")


def drag(page, since, until):
    data = page.evaluate("JSON.parse(document.getElementById('data').textContent)")
    plot = page.locator("#chart-shop .plot").bounding_box()
    scale = plot["width"] / (len(data["held"]) * data["sliceMs"])
    left, right = (plot["x"] + (1000 * each - data["startMs"]) * scale for each in (since, until))
    page.mouse.move(left + 2, plot["y"] + 20)
    page.mouse.down()
    page.mouse.move(right - 2, plot["y"] + 20, steps=2)
    page.mouse.up()


def arrive(page, containing):
    page.wait_for_function(f"decodeURIComponent(location.href).includes({json.dumps(containing)})")
    return FlameGraphPage(page)


def utc(seconds, form="%Y-%m-%dT%H:%M:%SZ"):
    return time.strftime(form, time.gmtime(seconds))


@pytest.mark.parametrize(
    "browser", [chromium_page, pytest.param(firefox_page, marks=pytest.mark.tier("rest"))]
)
def test_from_the_chart_to_the_burst_the_lock_and_a_comparison(past, browser):
    with browser() as page:
        open_status(page, past.chart)
        assert "indexer" in page.locator("#chart-shop .lane-names a").all_text_contents()
        assert "indexer" not in page.locator("#chart-staging .lane-names a").all_text_contents()
        drag(page, past.began, past.ended)
        burst = arrive(page, f"target=shop&from={utc(past.began)}&to={utc(past.ended)}")
        assert burst.frame("rebuild_index").samples in about(BURST_SECONDS, RATE)
        assert burst.text("scope").startswith("Target shop · threads all · CPU time · ")
        assert f"{utc(past.ended, '%H:%M:%S')} UTC" in burst.text("scope")
        assert burst.lanes()[0] == "indexer"
        assert burst.search("shop.py") > 0.9
        burst.zoom("rebuild_index")
        assert "outside the zoom" in burst.text("matched")

        burst.press("[")
        before = arrive(page, f"to={utc(past.began)}")
        assert "rebuild_index" not in before.names()
        assert "search=shop.py" in before.state()

        page.click("a[href*='mode=wall']")
        waits = arrive(page, "mode=wall")
        assert not [lane for lane in waits.lanes() if lane.startswith("idle")]
        waits.open_view("functions")
        rows = {row[2]: row for row in waits.rows("function-rows")}
        assert rows["charge"][3].startswith("sleeping ")
        assert not [name for name in rows if name.startswith(("[sleeping", "[waiting"))]
        waits.search("charge")
        line = 1 + [text.strip() for text in SHOP.read_text().splitlines()].index(
            "with lock:  # they queue here"
        )
        assert f"shop.py:{line}" in waits.text("relatives").partition("Hot lines")[2]

        open_status(page, past.chart)
        page.click("[value=compare]")
        drag(page, past.began, past.ended)
        drag(page, past.began - 2, past.began)
        compared = arrive(page, f"before_to={utc(past.began)}")
        compared.open_view("functions")
        [row] = [row for row in compared.rows("function-rows") if row[6] == "rebuild_index"]
        assert re.fullmatch(r"\+\d\d\.\d", row[5])


def test_by_keyboard_on_a_dark_phone(past):
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "has_touch": True}
    with chromium_page(**phone) as page:

        def assert_fits_and_is_dark():
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert page.evaluate("document.documentElement.dataset.theme") == "dark"

        open_status(page, past.chart)
        assert_fits_and_is_dark()
        page.focus("#chart-shop .plot")
        for key in ("ArrowRight", *["Shift+ArrowRight"] * 30, "Enter"):
            page.keyboard.press(key)
        assert "rebuild_index" in arrive(page, "profile?").names()
        assert_fits_and_is_dark()
        page.goto(f"{past.served.url}/profile?from=now-1h&thread=index")
        assert_fits_and_is_dark()
        page.get_by_role("link", name="indexer").press("Enter")
        assert arrive(page, "thread=indexer").lanes() == ["indexer"]

        page.goto(f"{past.served.url}/profile?last=1h")
        shown = arrive(page, "&to=")
        assert {"python shop.py [shop]: http-0", "python shop.py [staging]: http-0"} <= set(
            shown.lanes()
        )
        samples, period = shown.frame("all").samples, shown.text("scope")
        time.sleep(1.1)
        page.reload()
        again = FlameGraphPage(page)
        assert (again.frame("all").samples, again.text("scope")) == (samples, period)
        assert "last" not in parse_qs(urlsplit(page.url).query)


def test_typed_times_and_errors(past):
    served = past.served
    for form in ("%H:%M:%S", "%Y-%m-%d+%H:%M:%S"):
        lines = served.folded(f"from={utc(past.began, form)}&to={utc(past.ended, form)}")
        assert count(lines, lambda line: line.thread == "indexer") in about(BURST_SECONDS, RATE)
    plain, page = (served.get("/profile?thread=<b>", headers) for headers in (None, BROWSER))
    assert plain.status == page.status == 404
    assert plain.text.startswith("No thread is called '<b>'.")
    assert "'indexer'" in plain.text
    assert "<b>" not in page.text.partition("<main>")[2].partition("</main>")[0]
    assert served.get("/profile?thread=nobody&format=folded")[::2] == (200, b"")
    assert served.get("/profile?thread=idle_0").status == 200
    stranger = served.get("/", {"Host": "elsewhere.example", **BROWSER})
    assert (stranger.status, "staging" in stranger.text) == (403, False)


def test_waits_are_not_counted_as_samples(past):
    section = past.served.get("/").text.partition("id=target-shop")[2].partition("</section>")[0]
    row = next(line for line in section.splitlines() if ">idle_*<" in line)
    assert "mode=off-cpu" in row
    assert row.split("<td>")[6] == "0"


@pytest.mark.tier("rest")
def test_the_history_of_the_first_release_is_charted(tmp_path):
    config, old = tmp_path / "tidprof.toml", baseline.environment(tmp_path)
    with Running(sys.executable, SHOP) as shop:
        shop.await_line("ready")
        config.write_text(CONFIG.format(rate=RATE, shop=shop.pid, staging=shop.pid))
        with serving("--config", config, env=old):
            shop.send(str(BURST_SECONDS))
            shop.await_line("done")
        with serving("--config", config) as served, chromium_page() as page:
            open_status(page, served.url)
            whole = page.locator("#chart-shop .lane-names a").first
            assert float(re.search(r"([\d.]+) s of CPU", whole.get_attribute("title"))[1]) > 0.95
            whole.click()
            burst = arrive(page, "profile?")
            assert burst.frame("rebuild_index").samples in about(BURST_SECONDS, RATE)
