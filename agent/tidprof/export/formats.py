"""Chooses a format by a file's ending."""

from collections.abc import Callable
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


def renderer_for(path: str) -> Callable[[Profile], bytes]:
    name = ".folded" if path == STDOUT else path.lower()
    for ending, module in FORMATS.items():
        if name.endswith(ending):
            render: Callable[[Profile], bytes] = import_module(f"{__package__}.{module}").render
            return render
    raise UsageError(
        f"cannot tell the format of '{printable(path)}' from its ending. "
        f"Use one of {', '.join(FORMATS)}, or '{STDOUT}' for folded stacks on stdout."
    )
