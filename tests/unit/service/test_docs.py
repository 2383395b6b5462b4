"""The reference pages say what the code does."""

import re
from pathlib import Path

from tidprof.service.config.settings import KEYS, parse_config
from tidprof.service.metrics.exposition import FAMILIES

DOCS = Path(__file__).parents[3] / "docs"


def test_the_metrics_page_lists_each_metric_with_its_labels_and_help():
    rows = re.findall(
        r"^\| `(tidprof_\w+)` \|(.*?)\| (.*) \|$", (DOCS / "metrics.md").read_text(), re.M
    )
    documented = {name: (tuple(re.findall(r"\w+", labels)), text) for name, labels, text in rows}
    assert documented == FAMILIES


def test_the_service_page_lists_each_key_and_its_example_is_valid():
    page = (DOCS / "service.md").read_text()
    reference = page.partition("## Config file")[2].partition("\n## ")[0]
    keys = {f"{section}.{key}".lstrip(".") for section, keys in KEYS.items() for key in keys}
    assert set(re.findall(r"^\| `([\w.]+)` \|", reference, re.M)) == keys
    example = re.search(r"```toml\n(.*?)```", page, re.S)[1]
    assert parse_config(example.encode(), "example.toml", 99).targets
