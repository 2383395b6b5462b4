"""A Linux profiler that samples exactly the threads you choose, through JIT code.

The names in `__all__` are the whole public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidprof.api import load, record, save
    from tidprof.errors import TidprofError
    from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread, Tick, Weight

__version__ = "0.2.0"

__all__ = [
    "CodeKind",
    "Frame",
    "Module",
    "Profile",
    "Stack",
    "Thread",
    "Tick",
    "TidprofError",
    "Weight",
    "load",
    "record",
    "save",
]


def __getattr__(name: str) -> object:
    """Every command and child process imports this package, so it loads nothing until asked."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "api" if name.islower() else "errors" if name == "TidprofError" else "profile.model"
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
