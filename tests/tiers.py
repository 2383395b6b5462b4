"""The pytest plugin behind `--tier`, which splits the tests into three parts that do not overlap.

A test is in the tier that `pytest.mark.tier` names, or else in that of the tool that it needs.
A test with neither mark is quick.
"""

from pathlib import Path

import pytest

from tests.live import tools

TIERS = ("quick", "slice", "rest")
_TOOL_LIST = Path(__file__).parents[1] / "deploy/setup/tools.txt"
_ROWS = (line.partition("#")[0].split() for line in _TOOL_LIST.read_text().splitlines())
TIER_OF_TOOL = {row[0]: row[1] for row in _ROWS if row}


def tools_needed(item):
    return {name for mark in item.iter_markers("needs") for name in mark.args}


def tier_of(item):
    named = [mark.args[0] for mark in item.iter_markers("tier")]
    implied = [TIER_OF_TOOL[name] for name in tools_needed(item)]
    return max(named + implied, key=TIERS.index, default="quick")


def pytest_addoption(parser):
    parser.addoption(
        "--tier", action="append", choices=TIERS, help="run only this tier; repeatable"
    )


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("tier") or TIERS
    config.hook.pytest_deselected(items=[item for item in items if tier_of(item) not in wanted])
    items[:] = [item for item in items if tier_of(item) in wanted]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    optional = {name for name, tier in TIER_OF_TOOL.items() if tier != "quick"}
    tools.undeclared = optional - tools_needed(item)
