"""The options that leave frames out, which all commands that show stacks share."""

import argparse
import dataclasses

from tidprof.errors import UsageError
from tidprof.profile.frame_options import FrameOptions

HIDDEN_HINT = "The interpreter's own frames are hidden. Add --all-frames to see them."
_HELP = {
    "hide_interpreter": "leave a runtime's own native frames out of files too",
    "hide_native": "keep only the program's own language, in stacks that have any",
    "hide_kernel": "leave out the kernel's frames",
    "all_frames": "show a runtime's own native frames, which tables and pages start without",
    "hide_idle": "in the waiting modes, leave out the threads that only wait for work",
}


def add_arguments(parser: argparse.ArgumentParser, has_waits: bool = True) -> None:
    group = parser.add_argument_group("frames (a hidden one's time goes to its caller)")
    for field in dataclasses.fields(FrameOptions):
        if has_waits or field.name != "hide_idle":
            group.add_argument(_spelling(field.name), action="store_true", help=_HELP[field.name])


def read(arguments: argparse.Namespace) -> FrameOptions:
    options = FrameOptions(**{name: getattr(arguments, name, False) for name in _HELP})
    if options.conflict:
        one, other = map(_spelling, options.conflict)
        raise UsageError(f"{one} and {other} contradict each other. Drop one.")
    return options


def _spelling(name: str) -> str:
    return "--" + name.replace("_", "-")
