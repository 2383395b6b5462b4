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

_PAGE = "tidprof.viewer.html"
# By ending: the module whose `render` writes that format.
FORMATS = {
    ".html": _PAGE,
    ".folded": "tidprof.formats.folded.writer",
    ".pb.gz": "tidprof.formats.pprof.writer",
    ".pprof": "tidprof.formats.pprof.writer",
    ".svg": "tidprof.formats.svg.writer",
    ".speedscope.json": "tidprof.formats.speedscope",
    ".order": "tidprof.formats.order",
    ".firefox.json.gz": "tidprof.formats.firefox.writer",
}
# The values of --format, and their endings.
STDOUT_FORMATS = {"folded": ".folded", "html": ".html", "pprof": ".pb.gz"}


def generated_name() -> str:
    return f"tidprof-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.html"


def renderer_for(
    path: str, all_frames: bool = False, on_stdout: str | None = None
) -> Callable[[Profile], bytes]:
    """The format's module is imported on the first call, so as not to delay sampling.

    With `all_frames`, a page opens with the interpreter's frames on show.
    """
    name = STDOUT_FORMATS[on_stdout or "folded"] if path == STDOUT else path.lower()
    for ending, module in FORMATS.items():
        if name.endswith(ending):
            options = {"all_frames": all_frames} if module == _PAGE else {}
            return partial(_render, module, options)
    raise UsageError(
        f"cannot tell the format of '{printable(path)}' from its ending. "
        f"Use one of {', '.join(FORMATS)}, or '{STDOUT}' for folded stacks on stdout."
    )


def _render(module: str, options: dict[str, bool], profile: Profile) -> bytes:
    data: bytes = import_module(module).render(profile, **options)
    return data
