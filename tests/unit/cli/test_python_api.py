import re
import subprocess
import sys
from pathlib import Path

import pytest

import tidprof
from tests.unit.formats.examples import mixed_profile


def test_importing_loads_nothing_else():
    script = "import sys, tidprof; print([m for m in sys.modules if m.startswith('tidprof.')])"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


def test_every_name_exists_and_is_documented():
    page = (Path(__file__).parents[3] / "docs/python-api.md").read_text()
    assert [getattr(tidprof, name).__name__ for name in tidprof.__all__] == tidprof.__all__
    assert set(tidprof.__all__) <= set(re.findall(r"`(?:tidprof\.)?(\w+)", page))


def test_saving_and_loading(tmp_path):
    tidprof.save(mixed_profile(), path := tmp_path / "a.pb.gz")
    assert tidprof.load(path) == mixed_profile()
    assert sum(weight.samples for weight in tidprof.load(path, path).stacks.values()) == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to profile"),
        ({"pid": 1, "duration": 0}, "duration is 0"),
        ({"pid": 1, "frequency": 0.5}, "frequency is 0.5"),
        ({"pid": 1, "mode": "idle"}, "'cpu', 'off-cpu', 'wall'"),
    ],
)
def test_bad_arguments_are_refused_before_sampling(arguments, message):
    with pytest.raises(tidprof.TidprofError, match=message):
        tidprof.record(**arguments)
