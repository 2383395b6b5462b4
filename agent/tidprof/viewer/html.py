"""A flame graph in one file that needs nothing else."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from tidprof.profile.model import Profile
from tidprof.viewer.html_data import page_data

# Joined into one script, in this order.
_SCRIPTS = (
    *("basics", "text", "palette", "state"),
    *("data", "selection", "sums", "tree", "lanes", "labels"),
    *("graph", "details", "activity", "functions", "quality", "threads", "page"),
    *("explorer", "keys", "main"),
)
_STYLES = ("page", "activity", "graph", "tables")


def render(profile: Profile, all_frames: bool = False) -> bytes:
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    data = json.dumps(page_data(profile) | {"allFrames": all_frames}, separators=(",", ":"))
    page = Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_policy_hash(style),
        script=script,
        script_hash=_policy_hash(script),
        # Without a "<", no name can end the element that holds it.
        data=data.replace("<", "\\u003c"),
    )
    return page.encode()


def _asset(name: str) -> str:
    return (files("tidprof.viewer") / "assets" / name).read_text("utf-8")


def _policy_hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
