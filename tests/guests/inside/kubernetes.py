"""The manifests of deploy/kubernetes, in order, in a real cluster with containerd."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.guests.inside import cluster
from tests.guests.inside.cluster import kubectl
from tests.guests.inside.layout import HOME, HOSTNAME, TIDPROF_TREE
from tests.guests.inside.machine import Agent, assert_runs, count_at_work, output_of, wait_for
from tests.live.recording import count, parse_folded
from tests.live.running import Running
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.model import ContainerName

MANIFESTS = TIDPROF_TREE / "share/kubernetes"
TOKEN = "a-token-for-the-test"
SAMPLES = "tidprof_samples_total"
CAP_SYS_ADMIN = 21
os.environ["KUBECONFIG"] = str(cluster.KUBECONFIG)


def deploy(namespace, name, function):
    """The limit leaves the emulated processors some time for the cluster."""
    container = {
        "name": "app",
        "image": "localhost/python:test",
        "args": [function],
        "resources": {"limits": {"cpu": "150m"}, "requests": {"cpu": "10m"}},
        "securityContext": {"runAsUser": 1000},
    }
    pod = {"automountServiceAccountToken": False, "containers": [container]}
    labels = {"app": name}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
    kubectl("apply", "--validate=false", "--filename=-", input=json.dumps(deployment))
    kubectl("rollout", "status", "--timeout=10m", f"--namespace={namespace}", f"deployment/{name}")


def pod_in(namespace):
    pods = json.loads(kubectl("get", "pods", f"--namespace={namespace}", "--output=json"))["items"]
    (pod,) = (each for each in pods if "deletionTimestamp" not in each["metadata"])
    return pod


def name_of_pod_in(namespace):
    return pod_in(namespace)["metadata"]["name"]


def await_agent():
    kubectl("rollout", "status", "--timeout=10m", "--namespace=tidprof", "daemonset/tidprof")
    return Agent(f"{pod_in('tidprof')['status']['podIP']}:9947", TOKEN)


def reconfigure(changes):
    name = "--namespace=tidprof", "configmap/tidprof"
    config = json.loads(kubectl("get", *name, "--output=json"))["data"]["tidprof.toml"]
    for old, new in changes.items():
        assert old in config
        config = config.replace(old, new)
    kubectl("patch", *name, "--patch", json.dumps({"data": {"tidprof.toml": config}}))
    kubectl("rollout", "restart", "--namespace=tidprof", "daemonset/tidprof")
    return await_agent()


@pytest.fixture(scope="module")
def state():
    """What one step leaves for the next."""
    return {}


@pytest.fixture(autouse=True)
def logs(request):
    """pytest shows them if the test fails."""
    failed_before = request.session.testsfailed
    yield
    if request.session.testsfailed > failed_before:
        for unit in cluster.UNITS:
            subprocess.run(["journalctl", f"--unit={unit}", "--lines=5", "--output=cat"])
        subprocess.run(["kubectl", "get", "pods", "--all-namespaces"])
        subprocess.run(["kubectl", "logs", "--namespace=tidprof", "daemonset/tidprof"])


def test_the_cluster_starts():
    cluster.start(HOME / f"{name}.tar" for name in ("pause", "python", "tidprof"))

    assert "containerd://" in kubectl("get", "nodes", "--output=wide")
    assert Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "3\n"


def test_the_manifests_pod_turns_healthy():
    applied = kubectl("apply", "--validate=strict", f"--filename={MANIFESTS}/tidprof.yaml")
    secret = "secret", "generic", "tidprof-token", f"--from-literal=token={TOKEN}"
    kubectl("create", "--namespace=tidprof", *secret)
    agent = await_agent()

    assert "Warning" not in applied
    assert agent.get("/healthz").status == 200
    assert agent.get("/profile?last=1m").status == 401
    assert pod_in("tidprof")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_agent_has_no_credentials_and_keeps_no_sys_admin():
    pid = output_of("pgrep", "--oldest", "--full", "tidprof serve").strip()
    status = dict(x.split(":", 1) for x in Path(f"/proc/{pid}/status").read_text().splitlines())

    assert not int(status["CapPrm"], 16) >> CAP_SYS_ADMIN & 1
    assert status["Seccomp"].strip() == "2"
    assert "kubernetes.io/serviceaccount" not in Path(f"/proc/{pid}/mountinfo").read_text()


def test_by_default_it_tells_all_pods_apart():
    for namespace, function in (("shop", "serve_orders"), ("other", "mine_coins")):
        kubectl("create", "namespace", namespace)
        # One name in both, so that only the namespace tells them apart.
        deploy(namespace, "web", function)
    agent = await_agent()
    expected = {(name, name_of_pod_in(name), "app") for name in ("shop", "other")}
    expected.add(("tidprof", name_of_pod_in("tidprof"), "tidprof"))

    def containers():
        series = agent.scrape().select("tidprof_thread_cpu_seconds_total", target="pods")
        return {tuple(each.labels[name] for name in ContainerName._fields) for each in series}

    wait_for(lambda: containers() >= expected)
    assert containers() == expected


def test_the_routes_narrow_by_namespace(state):
    # An emulated processor is some twenty times slower. The budget would keep hardly a sample, and
    # without it the agent's samples of itself would leave the cluster no time.
    changes = {'cpu_budget = "5%"': "frequency = 49", 'pod = "*"': 'pod = "web-*"'}
    state["agent"] = agent = reconfigure(changes)
    web = name_of_pod_in("shop")
    labels = {"target": "pods", "namespace": "shop", "pod": web, "container": "app"}
    scrape = wait_for(lambda: (s := agent.scrape()).total(SAMPLES, **labels) > 200 and s)

    assert scrape.total(SAMPLES, namespace="other", container="app") > 0
    lines = agent.stacks("namespace=shop&last=10m")
    assert_runs(lines, "serve_orders")
    assert not count(lines, lambda line: line.holds_function("mine_coins"))


def test_doctor_finds_nothing_missing_in_the_pod():
    report = kubectl("exec", "--namespace=tidprof", "daemonset/tidprof", "--", "tidprof", "doctor")
    flawed = [line.split()[1] for line in report.splitlines() if line.startswith(("warn", "fail"))]

    assert flawed == ["delays"], report
    assert f"shop/{name_of_pod_in('shop')}/app" in report


def test_a_pod_chosen_by_name_is_profiled_and_its_busy_neighbour_is_not(state):
    state["restarted_at"] = time.time()
    example = {f"# {line}": line for line in ("[targets.web]", "pod = ", "container = ")}
    state["agent"] = agent = reconfigure({'pod = "web-*"': 'pod = "none"', **example})
    scrape = wait_for(lambda: (s := agent.scrape()).total(SAMPLES, target="web") > 200 and s)

    assert scrape.by("pod", SAMPLES).keys() == {name_of_pod_in("shop")}
    lines = agent.stacks("target=web&last=10m")
    assert_runs(lines, "serve_orders")
    assert not count(lines, lambda line: line.holds_function("mine_coins"))


def test_the_history_stays_on_the_node(state):
    before = state["agent"].stacks(f"namespace=other&last=1h&to={state['restarted_at']:.0f}")

    assert count(before, lambda line: line.holds_function("mine_coins")) > 0
    assert any(Path("/var/lib/tidprof-history").rglob("*.pb.gz"))


def test_a_rollout_is_followed(state):
    agent, old, began = state["agent"], name_of_pod_in("shop"), time.time()
    deploy("shop", "web", "serve_new_orders")
    new = name_of_pod_in("shop")
    scrape = wait_for(lambda: (s := agent.scrape()).total(SAMPLES, pod=new) > 200 and s)
    query = f"from={began:.0f}&pod={new}"
    wait_for(lambda: count_at_work(agent.stacks(query), "serve_new_orders") > 100)
    profile = pprof_reader.parse(agent.ask(f"/profile?format=pprof&{query}"))
    lines = agent.stacks(query)

    assert scrape.by("pod", SAMPLES).keys() == {old, new}
    assert {thread.container_name for thread, _ in profile.stacks} == {("shop", new, "app")}
    assert_runs(lines, "serve_new_orders")
    # From its first moments, before its own code ran.
    assert count(lines, lambda line: line.holds("Py_InitializeFromConfig")) > 0
    everything = agent.stacks("target=web&last=1h")
    assert not count(everything, lambda line: line.holds_function("mine_coins"))


def test_prometheus_finds_the_agent_and_keeps_its_labels(tmp_path):
    config = (MANIFESTS / "prometheus.yml").read_text()
    from_outside = f"- role: pod\n        kubeconfig_file: {cluster.KUBECONFIG}"
    often = "global: {scrape_interval: 10s}\n"
    (tmp_path / "config.yml").write_text(often + config.replace("- role: pod", from_outside))
    options = f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}"
    with Running(
        HOME / "prometheus", "--web.listen-address=127.0.0.1:9090", *options
    ) as prometheus:
        prometheus.await_line("ready to receive", stream="stderr")
        ask = Agent("127.0.0.1:9090", "").ask
        found = wait_for(
            lambda: json.loads(ask(f"/api/v1/query?query={SAMPLES}"))["data"]["result"]
        )
    labels = [series["metric"] for series in found]

    assert {(x["namespace"], x["container"], x["node"]) for x in labels} == {
        ("shop", "app", HOSTNAME)
    }
    assert not [name for each in labels for name in each if name.startswith("exported_")]


def test_one_pod_is_profiled_once_from_the_image():
    kubectl("delete", "--namespace=tidprof", "daemonset/tidprof")
    script, pod = MANIFESTS / "record.sh", f"other/{name_of_pod_in('other')}"
    recorded = subprocess.run([script, pod, "--format=folded"], stdout=subprocess.PIPE, text=True)
    lines = parse_folded(recorded.stdout)

    assert recorded.returncode == 0
    assert_runs(lines, "mine_coins")
    assert not count(lines, lambda line: line.holds_function("serve_new_orders"))
    wait_for(lambda: "tidprof-once" not in kubectl("get", "pods", "--namespace=tidprof"))
