"""The files in deploy/ are accepted by what reads them."""

import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.live.running import run_tidprof
from tidprof import __version__
from tidprof.service.metrics.exposition import FAMILIES

CHECKOUT = Path(__file__).parents[3]
MONITORING = CHECKOUT / "deploy/monitoring"
KUBERNETES = CHECKOUT / "deploy/kubernetes"
RULE_CASES = Path(__file__).with_name("rule_cases.yml")


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_scrape_config_and_its_rules_are_valid():
    promtool("check", "config", MONITORING / "prometheus.yml")


def test_the_alerts_fire_when_they_should():
    promtool("test", "rules", RULE_CASES)


def test_every_alert_has_a_case():
    alerts = re.findall(r"- alert: (\w+)", (MONITORING / "tidprof.rules.yml").read_text())

    assert set(alerts) == set(re.findall(r"alertname: (\w+)", RULE_CASES.read_text()))


@pytest.mark.parametrize(
    "path",
    [
        "deploy/monitoring/grafana-dashboard.json",
        "deploy/monitoring/tidprof.rules.yml",
        "docs/operations.md",
    ],
)
def test_only_metrics_that_exist_are_named(path):
    named = set(re.findall(r"(?<![:\w])tidprof_[a-z_]+\b(?!\d)", (CHECKOUT / path).read_text()))

    assert named
    assert named <= FAMILIES.keys()


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_packaged_config_and_its_examples_are_valid(uncommented, tmp_path):
    text = (CHECKOUT / "deploy/package/tidprof.toml").read_text()
    if uncommented:
        text = re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE)
    config = tmp_path / "tidprof.toml"
    config.write_text(text.replace("/var/lib/tidprof", str(tmp_path)))

    checked = run_tidprof("serve", "--check", "--config", config)

    assert checked.status == 0, checked.stderr


@pytest.mark.parametrize("name", ["tidprof.yaml", "once.yaml"])
def test_a_manifest_is_valid_from_the_oldest_kubernetes_that_the_docs_name(name):
    for document in yaml.safe_load_all((KUBERNETES / name).read_text()):
        document["metadata"].setdefault("name", "generated")
        kubernetes_validate.validate(document, "1.30", strict=True)


def test_both_pods_have_this_versions_image_and_the_same_privileges():
    *_, daemon_set = yaml.safe_load_all((KUBERNETES / "tidprof.yaml").read_text())
    once = yaml.safe_load((KUBERNETES / "once.yaml").read_text())
    (first,), (second,) = (x["spec"]["containers"] for x in (daemon_set["spec"]["template"], once))

    assert first["image"] == second["image"] == f"localhost/tidprof:{__version__}"
    assert first["securityContext"] == second["securityContext"]
    assert "privileged" not in first["securityContext"]
