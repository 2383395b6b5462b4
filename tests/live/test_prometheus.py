"""A real Prometheus, with the shipped config and rules, watches a workload whose split is known."""

import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.live.chance import likely_hits
from tests.live.recording import assert_share, parse_folded
from tests.live.running import PATIENCE_SECONDS, Running
from tests.live.service.serving import serving
from tests.live.workloads import build

pytestmark = pytest.mark.xdist_group("prometheus")

CHECKOUT = Path(__file__).parents[2]
MONITORING = CHECKOUT / "deploy/monitoring"
RATE = 999
DASHBOARD = json.loads((MONITORING / "grafana-dashboard.json").read_text())
DASHBOARD_QUERIES = [
    target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])
]
RECIPES = re.findall(r"```promql\n(.*?)```", (CHECKOUT / "docs/operations.md").read_text(), re.S)
RECORDED = re.findall(r"record: (\S+)", (MONITORING / "tidprof.rules.yml").read_text())
# Only a kernel booted with delayacct has it. A guest test covers it.
OPTIONAL_METRIC = "tidprof_delay_seconds_total"


class Prometheus:
    def __init__(self, address):
        self._address = address
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    def ask(self, route, **parameters):
        url = f"http://{self._address}/api/v1/{route}?{urllib.parse.urlencode(parameters)}"
        try:
            with self._open(url, timeout=PATIENCE_SECONDS) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, query, **options):
        return self.ask("query", query=query, **options)["result"]

    def by(self, label, query, **options):
        series = self.query(f"sum by ({label}) ({query})", **options)
        return {each["metric"][label]: float(each["value"][1]) for each in series}

    def firing(self, name, **labels):
        wanted = {"alertname": name, **labels}.items()
        alerts = self.ask("alerts")["alerts"]
        return [a for a in alerts if a["state"] == "firing" and wanted <= a["labels"].items()]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS / 3
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def hurried(text):
    """Minutes become seconds."""
    return text.replace("interval: 15s", "interval: 500ms").replace("[5m]", "[5s]")


@contextlib.contextmanager
def running_prometheus(directory, agent_address):
    config = hurried((MONITORING / "prometheus.yml").read_text())
    rules = hurried((MONITORING / "tidprof.rules.yml").read_text()).replace("for: 5m", "for: 2s")
    (directory / "prometheus.yml").write_text(config.replace("127.0.0.1:9947", agent_address))
    (directory / "tidprof.rules.yml").write_text(rules)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = [f"--web.listen-address={address}", "--config.file=prometheus.yml"]
    options += ["--storage.tsdb.path=data"]
    with Running("prometheus", *options, cwd=directory, stdout=subprocess.DEVNULL) as server:
        server.await_line("Server is ready", stream="stderr")
        yield Prometheus(address)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with (
        Running(build("split.c"), 9) as workload,
        serving("-p", workload.pid, "-F", RATE) as agent,
        running_prometheus(tmp_path_factory.mktemp("prometheus"), agent.address) as prometheus,
    ):
        wait_for(lambda: prometheus.query("up == 1"))
        workload.send()
        alerts = wait_for(lambda: prometheus.firing("TidprofThreadStarved", thread="indexer"))
        truth = workload.await_json()
        ended = time.time()
        wait_for(lambda: prometheus.query(f"timestamp(up == 1) > {ended + 2}"))
        yield SimpleNamespace(
            agent=agent, prometheus=prometheus, truth=truth, alert=alerts[0], busy_at=ended - 1
        )


def test_the_split_between_threads(watched):
    truth = watched.truth
    used = watched.prometheus.by("thread", "tidprof_thread_cpu_seconds_total")

    assert used["parser"] == pytest.approx(truth["tokenize"] + truth["build_tree"], rel=0.02)
    assert used["indexer"] == pytest.approx(truth["update_index"], rel=0.02)


def test_the_split_between_functions(watched):
    used = watched.prometheus.by("function", "tidprof_function_cpu_seconds_total")

    samples, total = round(sum(used.values()) * RATE), sum(watched.truth.values())
    for function, seconds in watched.truth.items():
        assert round(used[function] * RATE) in likely_hits(samples, seconds / total), function


def test_rates_put_the_busiest_first(watched):
    def ranking(label, query):
        rates = watched.prometheus.by(label, query, time=watched.busy_at)
        return sorted(rates, key=rates.get, reverse=True)

    assert ranking("thread", "thread:tidprof_cpu_seconds:rate5m")[:2] == ["parser", "indexer"]
    assert ranking("function", "function:tidprof_cpu_seconds:rate5m")[0] == "tokenize"


def test_an_alert_links_to_the_flame_graph_of_its_thread(watched):
    link = watched.alert["annotations"]["profile"]
    path = link.removeprefix(watched.agent.url)

    assert path.startswith("/profile?from=")
    page = watched.agent.get(path)
    assert (page.status, page.headers.get_content_type()) == (200, "text/html")
    lines = parse_folded(watched.agent.get(f"{path}&format=folded").text)
    assert {line.thread for line in lines} == {"indexer"}
    assert_share(lines, lambda line: line.holds("run_indexer", "update_index"), 0.95)


def test_every_rule_evaluates_and_a_healthy_agent_raises_no_alert(watched):
    (group,) = watched.prometheus.ask("rules")["groups"]

    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    raised = watched.prometheus.by("alertname", "count_over_time(ALERTS[1h])")
    assert set(raised) == {"TidprofThreadStarved"}


@pytest.mark.parametrize("query", RECORDED + DASHBOARD_QUERIES + RECIPES)
def test_a_shipped_query_has_data(watched, query):
    variables = {"$instance": ".+", "$target": "default", "$__rate_interval": "5s"}
    variables |= dict.fromkeys(("$namespace", "$pod", "$container"), ".*")
    for variable, value in variables.items():
        query = query.replace(variable, value)
    # A recipe's "an hour ago" would be before the test began.
    query = hurried(query).replace("offset 1h", "offset 3s")

    series = watched.prometheus.query(query, time=watched.busy_at)

    assert series or OPTIONAL_METRIC in query


def test_the_dashboards_variables_have_values(watched):
    found = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        series = watched.prometheus.query(re.sub(r"\$\w+", ".*", selector))
        assert series
        found[variable["name"]] = {each["metric"].get(label) for each in series} - {None}

    of_no_pod = {label: set() for label in ("namespace", "pod", "container")}
    assert found == {"instance": {watched.agent.address}, "target": {"default"}, **of_no_pod}


def test_the_dashboards_links_open_a_flame_graph(watched):
    values = {
        "__from": f"{watched.busy_at - 3600:.0f}",
        "__to": f"{watched.busy_at:.0f}",
        "__field.labels.instance": watched.agent.address,
        "__field.labels.target": "default",
        "__field.labels.thread": "parser",
        # Grafana writes nothing for a label that a series lacks.
        **{f"__field.labels.{label}": "" for label in ("namespace", "pod", "container")},
    }
    links = set(re.findall(r'"url": "(.+?)"', json.dumps(DASHBOARD)))

    assert links
    for link in links:
        url = re.sub(r"\$\{([\w.]+)[\w:]*\}", lambda match: values[match[1]], link)
        assert watched.agent.get(url.removeprefix(watched.agent.url)).status == 200
