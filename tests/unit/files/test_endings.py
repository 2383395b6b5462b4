import pytest

from tests.unit.formats import examples
from tidprof.errors import UsageError
from tidprof.files.endings import renderer_for
from tidprof.formats.folded import writer as folded
from tidprof.formats.pprof import writer as pprof
from tidprof.viewer import html


@pytest.mark.parametrize(
    ("path", "module"),
    [
        ("a.html", html),
        ("A.HTML", html),
        ("-", folded),
        ("x.html/a.folded", folded),
        ("a.pb.gz", pprof),
        ("a.pprof", pprof),
    ],
)
def test_the_ending_chooses_the_format(path, module):
    profile = examples.mixed_profile()
    assert renderer_for(path)(profile) == module.render(profile)


@pytest.mark.parametrize("path", ["", "html", "a.gz", "a.html.bak", "out-"])
def test_an_unknown_ending_lists_the_known_ones(path):
    with pytest.raises(UsageError, match=r"\.html, \.folded, \.pb\.gz, \.pprof, .*, or '-'"):
        renderer_for(path)
