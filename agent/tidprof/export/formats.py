"""Chooses a format by a file's ending."""

import os
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

from tidprof.errors import UsageError
from tidprof.profile.model import Profile
from tidprof.profile.text import printable

STDOUT = "-"

# Ending -> the module in this package whose `render` writes it.
FORMATS = {
    ".html": "html",
    ".folded": "folded",
    ".pb.gz": "pprof",
    ".pprof": "pprof",
    ".svg": "svg",
    ".speedscope.json": "speedscope",
    ".order": "order",
    ".firefox.json.gz": "firefox",
}


def generated_name() -> str:
    return f"tidprof-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.html"


def renderer_for(path: str, all_frames: bool = False) -> Callable[[Profile], bytes]:
    """The format's module is imported on the first call, so as not to delay sampling.

    With `all_frames`, a page opens with the interpreter's frames on show.
    """
    name = ".folded" if path == STDOUT else path.lower()
    for ending, module in FORMATS.items():
        if name.endswith(ending):
            options = {"all_frames": all_frames} if module == "html" else {}
            return partial(_render, module, options)
    raise UsageError(
        f"cannot tell the format of '{printable(path)}' from its ending. "
        f"Use one of {', '.join(FORMATS)}, or '{STDOUT}' for folded stacks on stdout."
    )


def _render(module: str, options: dict[str, bool], profile: Profile) -> bytes:
    data: bytes = import_module(f"{__package__}.{module}").render(profile, **options)
    return data
