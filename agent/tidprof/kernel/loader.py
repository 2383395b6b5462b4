"""Gets the BPF programs into the kernel, by way of a short-lived child that runs bcc."""

import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel import compiler_child
from tidprof.kernel.btf import Btf
from tidprof.kernel.syscall import ProgramType
from tidprof.process.procfs import TICKS_PER_SECOND

BTF_PATH = Path("/sys/kernel/btf/vmlinux")
SOURCE_DIRECTORY = Path(str(resources.files("tidprof.bpf")))
INTERPRETER_VARIABLE = "TIDPROF_BCC_PYTHON"
_NO_BCC = (
    "bcc is not installed. Install your distribution's package: 'apt install python3-bpfcc' "
    "or 'dnf install python3-bcc'. Do not use pip, whose 'bcc' is an unrelated project. "
    f"If another Python has it, name that one in {INTERPRETER_VARIABLE}."
)
# Under emulation a compile takes some seconds, on real hardware less than one.
_TIMEOUT_SECONDS = 300

_PROGRAMS = {
    "on_timer": ProgramType.PERF_EVENT,
    "on_timer_walk": ProgramType.PERF_EVENT,
    "on_timer_send": ProgramType.PERF_EVENT,
    "on_timer_v8": ProgramType.PERF_EVENT,
    "on_timer_cpython": ProgramType.PERF_EVENT,
    "on_fork": ProgramType.RAW_TRACEPOINT,
    "on_rename": ProgramType.RAW_TRACEPOINT,
    "on_exit": ProgramType.RAW_TRACEPOINT,
    "on_free": ProgramType.RAW_TRACEPOINT,
    "describe_agent": ProgramType.RAW_TRACEPOINT,
    "sweep": ProgramType.TRACING,
}
_MAPS = (
    *("settings", "counters", "records", "facts", "exiting", "timer_stages"),
    *("patterns", "chosen_cgroups", "chosen_processes", "chosen_threads"),
    *("address_spaces", "mappings", "chunks", "rules", "runtimes"),
)


def load(ring_size: int) -> dict[str, int]:
    """Return the descriptors of all programs and maps, by their names in the C source."""
    request = _build_request(ring_size)
    for interpreter in _interpreters():
        descriptors = _run_child(interpreter, request)
        if descriptors is not None:
            return descriptors
    raise TidprofError(_NO_BCC)


def check_bcc() -> None:
    """This needs no privileges, unlike `load`."""
    for interpreter in _interpreters():
        trial = subprocess.run([interpreter, "-I", "-c", "import bcc.libbcc"], capture_output=True)
        if trial.returncode == 0:
            return
    raise TidprofError(_NO_BCC)


def read_btf() -> Btf:
    try:
        return Btf(BTF_PATH.read_bytes())
    except (OSError, ValueError) as error:
        raise TidprofError(
            f"this kernel has no usable BTF ({BTF_PATH}: {getattr(error, 'strerror', error)}). "
            "Boot one built with CONFIG_DEBUG_INFO_BTF=y, as the main distributions' kernels are; "
            "in a container, mount /sys."
        ) from None


def _build_request(ring_size: int) -> bytes:
    btf = read_btf()
    iterator_id = btf.function_id("bpf_iter_task")
    if iterator_id is None or btf.function_id("bpf_task_pt_regs") is None:
        raise TidprofError(
            "this kernel lacks BPF task iterators or bpf_task_pt_regs. "
            "Boot Linux 5.15 or later, built with CONFIG_BPF_EVENTS=y."
        )
    source = re.sub(r'#include "(.+)"', _inline, (SOURCE_DIRECTORY / "tidprof.c").read_text())
    constants = {
        "RING_PAGES": ring_size // os.sysconf("SC_PAGE_SIZE"),
        "NANOSECONDS_PER_TICK": 10**9 // TICKS_PER_SECOND,
        **_layout_constants(btf, source),
    }
    programs = [
        (name, kind, iterator_id if kind is ProgramType.TRACING else 0)
        for name, kind in _PROGRAMS.items()
    ]
    flags = [f"-D{name}={value}" for name, value in constants.items()]
    request = {"source": source, "flags": flags, "programs": programs, "maps": _MAPS}
    return json.dumps(request).encode()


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


def _run_child(interpreter: str, request: bytes) -> dict[str, int] | None:
    """Return None if this interpreter has no bcc."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours:
        with theirs:
            child = subprocess.run(
                [interpreter, "-I", compiler_child.__file__, str(theirs.fileno())],
                input=request,
                capture_output=True,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "BCC_KERNEL_SOURCE": str(SOURCE_DIRECTORY / "standin")},
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,
            )
        if child.returncode == compiler_child.NO_BCC_STATUS:
            return None
        message, descriptors, _, _ = socket.recv_fds(ours, 1 << 16, len(_PROGRAMS) + len(_MAPS))
    reply = json.loads(message) if message else {"error": f"bcc ended with {child.returncode}"}
    if "error" in reply:
        details = child.stderr.decode(errors="replace").strip()[-2000:]
        raise TidprofError(
            f"the BPF programs did not load: {reply['error']}. 'tidprof doctor' checks the usual "
            f"causes; if it finds none, please report this with your kernel's version.\n{details}"
        )
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return dict(zip(reply["names"], descriptors, strict=True))
