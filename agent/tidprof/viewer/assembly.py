"""Puts a page together from the assets, as one file that needs nothing else."""

import base64
import hashlib
import json
import zlib
from array import array
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

# Every page begins with these.
_COMMON_STYLES = ("page", "tables", "service")
_COMMON_SCRIPTS = ("basics", "text", "times", "theme")


def assemble(
    body: str, styles: Sequence[str] = (), scripts: Sequence[str] = (), data: object = None
) -> bytes:
    """`body` is HTML, from its <body> tag on. The scripts are joined into one, in their order."""
    style = "\n".join(asset(f"{name}.css") for name in (*_COMMON_STYLES, *styles))
    script = "\n".join(asset(f"{name}.js") for name in (*_COMMON_SCRIPTS, *scripts))
    page = Template(asset("frame.html")).substitute(
        body=body,
        style=style,
        style_hash=_policy_hash(style),
        script=script,
        script_hash=_policy_hash(script),
        # Without a "<", no name can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode(errors="replace")


def asset(name: str) -> str:
    return (files("tidprof.viewer") / "assets" / name).read_text("utf-8")


def packed(type_code: str, numbers: Iterable[float] | bytes) -> tuple[str, str]:
    """For `assets/packed.js`. A browser inflates it several times faster than it parses JSON."""
    return type_code, base64.b64encode(zlib.compress(array(type_code, numbers), 3)).decode()


def _policy_hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
