"""The shapes of HotSpot's frames, one module per architecture. `native` is this machine's."""

import os
from typing import TYPE_CHECKING

if not TYPE_CHECKING and os.uname().machine == "aarch64":
    from tidprof.runtimes.hotspot.shapes import aarch64 as native
else:
    from tidprof.runtimes.hotspot.shapes import x86_64 as native

__all__ = ["native"]
