"""Runs bcc, in children under whichever interpreter has it."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tidprof.errors import TidprofError
from tidprof.kernel.loading import bcc_child
from tidprof.kernel.loading.inputs import INTERPRETER_VARIABLE, REPORT_IT, SOURCE_DIRECTORY
from tidprof.support.helper_process import Helper

_NO_BCC = (
    "bcc is not installed. Install your distribution's package: 'apt install python3-bpfcc' "
    "or 'dnf install python3-bcc'. Do not use pip, whose 'bcc' is an unrelated project. "
    f"If another Python has it, name that one in {INTERPRETER_VARIABLE}."
)
_TOO_OLD = (
    "It must be 0.18 or later; if it is, please report this with its version. "
    "tidprof's packages and tarball need no bcc."
)
_MAP_DECLARATION = re.compile(r"^BPF_(?:TABLE\(.*, (\w+), \w+\)|\w+\((\w+),)", re.MULTILINE)
_PROGRAM = re.compile(r"^int (\w+)\(", re.MULTILINE)
# Each takes over 100 MB, and a third of its time is the same whatever it compiles.
_MAX_CHILDREN = 3


def compile_source(source: str, macros: Mapping[str, object], machine: str) -> list[Any]:
    """The children share the programs out. Each replies with its own, and all the maps."""
    count = min(len(os.sched_getaffinity(0)), _MAX_CHILDREN)
    names = _PROGRAM.findall(source)

    def compile_share(index: int) -> Any:
        def hide_others(match: re.Match[str]) -> str:
            return match[0] if match[1] in names[index::count] else f"static inline {match[0]}"

        request = {
            "source": _PROGRAM.sub(hide_others, source),
            # Nothing reads the debug information, which takes a sixth of the time.
            "flags": ["-g0", *(f"-D{name}={value}" for name, value in macros.items())],
            "maps": ["".join(groups) for groups in _MAP_DECLARATION.findall(source)],
        }
        return json.loads(_run_child(json.dumps(request).encode(), machine))

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(compile_share, range(count)))


def check_bcc() -> None:
    """This needs no privileges, unlike compiling."""
    _run_child(b"", os.uname().machine)


def _interpreters() -> Iterator[str]:
    if chosen := os.environ.get(INTERPRETER_VARIABLE):
        candidates = [chosen]
    else:
        candidates = ["/usr/bin/python3", sys.executable]
    return map(os.path.abspath, filter(None, map(shutil.which, candidates)))


def _run_child(request: bytes, machine: str) -> bytes:
    variables = {
        "BCC_KERNEL_SOURCE": str(SOURCE_DIRECTORY / "standin"),
        "ARCH": machine.replace("aarch64", "arm64"),
    }
    for interpreter in _interpreters():
        helper = Helper(bcc_child.__name__, interpreter=interpreter, variables=variables)
        child = helper.run(request)
        if child.status == 0:
            return child.output
        if child.status != bcc_child.NO_BCC_STATUS:
            details = child.errors.strip()[-2000:]
            # bcc also creates the maps, which is all that the kernel can refuse it.
            advice = _TOO_OLD if "error: " in details else REPORT_IT
            raise TidprofError(f"bcc could not compile the BPF programs. {advice}\n{details}")
    raise TidprofError(_NO_BCC)
