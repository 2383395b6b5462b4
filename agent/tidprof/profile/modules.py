"""What a module is, going by its file's name."""

import re
from functools import lru_cache

from tidprof.profile.model import Module

_SYSTEM_LIBRARY = re.compile(r"(libc|libpthread|librt|libstdc\+\+|libc\+\+|ld-musl)[.-]")
_RUNTIME_FILE = re.compile(
    r"(lib)?(python[\d.]*[dt]?|node|nodejs|deno|js\d*|mozjs[-\w.]*|xul|firefox(-esr|-bin)?|(ruby|php)(-fpm)?[-\d.]*)"
    r"(\.so[\d.]*)?|lib(jvm|jli|java|nio|net)\.so|opcache\.so"
)
# The parts of CPython's standard library that a build has not linked into the interpreter.
_PYTHON_MODULES = "/lib-dynload/"


@lru_cache(maxsize=1024)
def is_system_library(module: Module) -> bool:
    return bool(_SYSTEM_LIBRARY.match(module.name))


@lru_cache(maxsize=1024)
def is_part_of_runtime(module: Module) -> bool:
    """Of one of the runtimes that are read."""
    return bool(_RUNTIME_FILE.fullmatch(module.name)) or _PYTHON_MODULES in module.path
