"""Compiles and loads the BPF programs, and hands their descriptors to the agent.

This runs as a script under whichever interpreter has bcc, so it keeps to the standard library of
Python 3.9. It is a process of its own because bcc holds over 100 MB.
"""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import socket
import sys
from typing import Any

NO_BCC_STATUS = 3


def compile_and_load(request: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
    try:
        from bcc.libbcc import lib
    except (ImportError, OSError):
        sys.exit(NO_BCC_STATUS)
    load_program = runpy.run_path(os.path.join(os.path.dirname(__file__), "syscall.py"))[
        "load_program"
    ]
    flags = (ctypes.c_char_p * len(request["flags"]))(*(f.encode() for f in request["flags"]))
    source = request["source"].encode()
    module = lib.bpf_module_create_c_from_string(source, 0, flags, len(flags), True, None)
    if not module:
        return {"error": "bcc could not compile them"}, []

    descriptors = {}
    for name, kind, iterator_id in request["programs"]:
        start = lib.bpf_function_start(module, name.encode())
        code = ctypes.string_at(start, lib.bpf_function_size(module, name.encode()))
        try:
            descriptors[name] = load_program(name, kind, code, iterator_id)
        except OSError as error:
            return {"error": f"the kernel refused {name}: {error.strerror}"}, []
    for name in request["maps"]:
        descriptors[name] = lib.bpf_table_fd(module, name.encode())
    return {"names": list(descriptors)}, list(descriptors.values())


def main() -> None:
    reply, descriptors = compile_and_load(json.load(sys.stdin))
    with socket.socket(fileno=int(sys.argv[1])) as agent:
        socket.send_fds(agent, [json.dumps(reply).encode()], descriptors)
    os._exit(0)  # tearing LLVM down would only add to the wait


if __name__ == "__main__":
    main()
