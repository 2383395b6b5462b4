"""Compiles the BPF source, and prints its programs and maps as JSON.

This runs under whichever interpreter has bcc, so it keeps to the standard library of
Python 3.9. It is a process of its own because bcc holds over 100 MB.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any

NO_BCC_STATUS = 3
_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
_MAP_FIELDS = ("map_type", "key_size", "value_size", "max_entries", "map_flags")


def describe_map(descriptor: int) -> list[int]:
    with open(f"/proc/self/fdinfo/{descriptor}") as info:
        fields = dict(line.split(":", 1) for line in info)
    return [descriptor, *(int(fields[name], 0) for name in _MAP_FIELDS)]


def hide_kernel_symbols() -> None:
    """bcc would read them all to look for one helper, which takes a quarter of its time.

    This changes only this process's own view. Where that is not allowed, bcc is merely slower.
    """
    libc = ctypes.CDLL(None)
    if libc.unshare(_CLONE_NEWNS) or libc.mount(None, b"/", None, _MS_REC | _MS_PRIVATE, None):
        return
    libc.mount(os.devnull.encode(), b"/proc/kallsyms", None, _MS_BIND, None)


def compile_source(lib: Any, request: dict[str, Any]) -> dict[str, Any]:
    hide_kernel_symbols()
    flags = (ctypes.c_char_p * len(request["flags"]))(*(f.encode() for f in request["flags"]))
    source = request["source"].encode()
    module = lib.bpf_module_create_c_from_string(source, 0, flags, len(flags), True, None)
    if not module:
        sys.exit(1)
    programs = {}
    for index in range(lib.bpf_num_functions(module)):
        name = lib.bpf_function_name(module, index)
        start, size = lib.bpf_function_start(module, name), lib.bpf_function_size(module, name)
        programs[name.decode()] = ctypes.string_at(start, size).hex()
    # bcc has created each map, and written its descriptor into the instructions.
    descriptors = {name: lib.bpf_table_fd(module, name.encode()) for name in request["maps"]}
    maps = {name: describe_map(fd) for name, fd in descriptors.items() if fd >= 0}
    return {"programs": programs, "maps": maps}


def main() -> None:
    """With no input, it only shows by its status whether bcc is there."""
    try:
        from bcc.libbcc import lib
    except (ImportError, OSError):
        sys.exit(NO_BCC_STATUS)
    if request := sys.stdin.read():
        print(json.dumps(compile_source(lib, json.loads(request))), flush=True)
    os._exit(0)  # tearing LLVM down would only add to the wait
