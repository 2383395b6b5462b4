"""Register and frame conventions, one package per architecture. `native` has this one's."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from tidprof.arch.inference import ReadCode

if TYPE_CHECKING:
    from tidprof.arch.x86_64.assembly_reader import AssemblyReader
    from tidprof.arch.x86_64.frame_reader import FrameReader

if not TYPE_CHECKING and os.uname().machine == "aarch64":
    from tidprof.arch.aarch64 import conventions as native
else:
    from tidprof.arch.x86_64 import conventions as native

__all__ = ["native", "new_assembly_reader", "new_frame_reader"]


def new_frame_reader() -> "FrameReader":
    """Imported late, since a disassembler is slow to load and most programs need none."""
    reader: FrameReader = import_module(f"{native.__package__}.frame_reader").FrameReader()
    return reader


def new_assembly_reader(read: ReadCode) -> "AssemblyReader | None":
    """None on arm64, whose assembly keeps its return address in a register or a frame record."""
    if native.LINK is not None:
        return None
    from tidprof.arch.x86_64.assembly_reader import AssemblyReader

    return AssemblyReader(read)
