"""Turns the BPF source into instructions for the running kernel, by way of bcc."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.kernel import code_cache, compiler_child
from tidprof.kernel.btf import Btf
from tidprof.process.addresses import ADDRESS_MASK
from tidprof.process.procfs import TICKS_PER_SECOND

SOURCE_DIRECTORY = Path(str(resources.files("tidprof.bpf")))
INTERPRETER_VARIABLE = "TIDPROF_BCC_PYTHON"
_NO_BCC = (
    "bcc is not installed. Install your distribution's package: 'apt install python3-bpfcc' "
    "or 'dnf install python3-bcc'. Do not use pip, whose 'bcc' is an unrelated project. "
    f"If another Python has it, name that one in {INTERPRETER_VARIABLE}."
)
REPORT_IT = (
    "A seccomp filter or a kernel in lockdown may forbid BPF; "
    "if neither is the case, please report this with your kernel's version."
)
_MAP_DECLARATION = re.compile(r"^BPF_(?:TABLE\(.*, (\w+), \w+\)|\w+\((\w+),)", re.MULTILINE)


class MapShape(NamedTuple):
    # What stands for this map in the instructions.
    placeholder: int
    kind: int
    key_size: int
    value_size: int
    max_entries: int
    flags: int


class Compiled(NamedTuple):
    programs: dict[str, bytes]
    maps: dict[str, MapShape]


def compile_programs(btf: Btf, with_waits: bool) -> Compiled:
    source = re.sub(r'#include "(.+)"', _inline, (SOURCE_DIRECTORY / "tidprof.c").read_text())
    constants = {
        "WITH_WAITS": int(with_waits),
        "NANOSECONDS_PER_TICK": 10**9 // TICKS_PER_SECOND,
        "ADDRESS_MASK": ADDRESS_MASK,
        **_layout_constants(btf, source),
    }
    request = {
        "source": source,
        "flags": [f"-D{name}={value:#x}" for name, value in sorted(constants.items())],
        "maps": ["".join(names) for names in _MAP_DECLARATION.findall(source)],
        "interpreter": os.environ.get(INTERPRETER_VARIABLE),
    }
    text = json.dumps(request).encode()
    key = hashlib.sha256(text + Path(compiler_child.__file__).read_bytes()).hexdigest()
    output = code_cache.read(key)
    if output is None:
        output = _run_bcc(text)
        code_cache.write(key, output)
    reply = json.loads(output)
    return Compiled(
        {name: bytes.fromhex(code) for name, code in reply["programs"].items()},
        {name: MapShape(*shape) for name, shape in reply["maps"].items()},
    )


def check_bcc() -> None:
    """This needs no privileges, unlike compiling."""
    for interpreter in _interpreters():
        trial = subprocess.run([interpreter, "-I", "-c", "import bcc.libbcc"], capture_output=True)
        if trial.returncode == 0:
            return
    raise TidprofError(_NO_BCC)


def _inline(include: re.Match[str]) -> str:
    name = include[1].replace("MACHINE", platform.machine())
    return f'#line 1 "{name}"\n{(SOURCE_DIRECTORY / name).read_text()}'


def _layout_constants(btf: Btf, source: str) -> dict[str, int]:
    """Define each OFFSET_struct__member and SIZE_struct in the source that this kernel has."""
    members = set(re.findall(r"\bOFFSET_([a-z]\w*?)__(\w+)", source))
    sized = set(re.findall(r"\bSIZE_([a-z]\w*)", source))
    layouts = btf.layouts({name for name, _ in members} | sized)
    constants = {f"SIZE_{name}": layouts[name].size for name in sized & layouts.keys()}
    for name, member in members:
        if name in layouts and member in layouts[name].offsets:
            constants[f"OFFSET_{name}__{member}"] = layouts[name].offsets[member]
    return constants


def _interpreters() -> Iterator[str]:
    if chosen := os.environ.get(INTERPRETER_VARIABLE):
        candidates = [chosen]
    else:
        candidates = ["/usr/bin/python3", sys.executable]
    return filter(shutil.which, candidates)


def _run_bcc(request: bytes) -> bytes:
    for interpreter in _interpreters():
        child = subprocess.run(
            [interpreter, "-I", compiler_child.__file__],
            input=request,
            capture_output=True,
            env={**os.environ, "BCC_KERNEL_SOURCE": str(SOURCE_DIRECTORY / "standin")},
            start_new_session=True,
        )
        if child.returncode == 0:
            return child.stdout
        if child.returncode != compiler_child.NO_BCC_STATUS:
            details = child.stderr.decode(errors="replace").strip()[-2000:]
            raise TidprofError(f"bcc could not compile the BPF programs. {REPORT_IT}\n{details}")
    raise TidprofError(_NO_BCC)
