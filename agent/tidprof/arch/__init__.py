"""Register and frame conventions, one package per architecture. `native` is this machine's."""

import os
from typing import TYPE_CHECKING

if not TYPE_CHECKING and os.uname().machine == "aarch64":
    from tidprof.arch import aarch64 as native
else:
    from tidprof.arch import x86_64 as native

__all__ = ["native"]
