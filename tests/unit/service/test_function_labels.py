import pytest

from tests.unit.formats.examples import native, script
from tidprof.profile.model import UNKNOWN_JIT_FRAME
from tidprof.service.metrics.function_labels import function_labels


@pytest.mark.parametrize(
    ("frame", "labels"),
    [
        (script("render", "turbofan", 12), ("render", "/srv/app.js")),
        (script("(anonymous)", "baseline", 12), ("(anonymous):10", "/srv/app.js")),
        (script("f.<locals>.<lambda>", "", 12), ("f.<locals>.<lambda>:10", "/srv/app.js")),
        (script("a.B$C.run(a.D)", "c2"), ("a.B$C.run(a.D)", "a.B$C")),
        (UNKNOWN_JIT_FRAME, ("[unknown jit]", "[jit]")),
        (native("main"), ("main", "app")),
        (native("[app+0x10]")._replace(named=False), ("[unknown]", "app")),
    ],
)
def test_labels(frame, labels):
    assert function_labels(frame) == labels
