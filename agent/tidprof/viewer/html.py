"""The flame graph page, for one profile or for a comparison of two."""

from collections.abc import Sequence
from string import Template

from tidprof.profile.comparison import Comparison
from tidprof.profile.model import Profile
from tidprof.viewer.assembly import assemble, asset
from tidprof.viewer.html_data import comparison_data, page_data
from tidprof.viewer.served import Served

_SCRIPTS = (
    *("packed", "palette", "tooltip", "range_picker", "lane_style", "state", "navigation"),
    *("data", "selection", "sums", "significance", "comparison", "tree", "search", "lanes"),
    *("labels", "graph", "details", "activity", "relatives", "functions", "quality", "threads"),
    *("page", "explorer", "keys", "main"),
)
_STYLES = ("activity", "graph")


_FILE = Served()


def render(profile: Profile, all_frames: bool = False, served: Served = _FILE) -> bytes:
    return _page(page_data(profile) | {"allFrames": all_frames}, served)


def render_comparison(
    comparison: Comparison, captions: Sequence[str], served: Served = _FILE
) -> bytes:
    return _page(comparison_data(comparison, captions), served)


def _page(data: dict[str, object], served: Served) -> bytes:
    body = Template(asset("profile.html")).substitute(navigation=served.navigation)
    return assemble(body, _STYLES, _SCRIPTS, data | served._replace(navigation="")._asdict())
