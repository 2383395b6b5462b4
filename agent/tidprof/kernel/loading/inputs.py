"""The BPF source, and the kernel's description of itself, from which the programs are built."""

import re
from pathlib import Path

from tidprof.errors import TidprofError

# In a checkout, this is a link to the top-level bpf/.
SOURCE_DIRECTORY = Path(__file__).parents[2] / "bpf"
BTF_PATH = Path("/sys/kernel/btf/vmlinux")
INTERPRETER_VARIABLE = "TIDPROF_BCC_PYTHON"
REPORT_IT = (
    "A seccomp filter or a kernel in lockdown may forbid BPF; "
    "if neither is the case, please report this with your kernel's version."
)
_BTF_MAGIC = b"\x9f\xeb"


def read_source(machine: str) -> str:
    """As one text, for the processor that `uname -m` calls `machine`."""

    def inline(include: re.Match[str]) -> str:
        name = include[1].replace("MACHINE", machine)
        return f'#line 1 "{name}"\n{(SOURCE_DIRECTORY / name).read_text()}'

    return re.sub(r'#include "(.+)"', inline, (SOURCE_DIRECTORY / "tidprof.c").read_text())


def read_btf() -> bytes:
    try:
        data = BTF_PATH.read_bytes()
    except OSError as error:
        cause = error.strerror
    else:
        if data.startswith(_BTF_MAGIC):
            return data
        cause = "not BTF"
    raise TidprofError(
        f"this kernel has no usable BTF ({BTF_PATH}: {cause}). "
        "Boot one built with CONFIG_DEBUG_INFO_BTF=y, as the main distributions' kernels are; "
        "in a container, mount /sys."
    )
