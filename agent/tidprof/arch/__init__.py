"""Register and frame conventions, one package per architecture. `native` has this one's."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidprof.arch.x86_64.frame_reader import FrameReader

if not TYPE_CHECKING and os.uname().machine == "aarch64":
    from tidprof.arch.aarch64 import conventions as native
else:
    from tidprof.arch.x86_64 import conventions as native

__all__ = ["native", "new_frame_reader"]


def new_frame_reader() -> "FrameReader":
    """Imported late, since a disassembler is slow to load and most programs need none."""
    reader: FrameReader = import_module(f"{native.__package__}.frame_reader").FrameReader()
    return reader
