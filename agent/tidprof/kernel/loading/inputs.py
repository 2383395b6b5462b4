"""The BPF source, and the kernel's description of itself, from which the programs are built."""

import re
from collections.abc import Sequence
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
# See `_repeat_for_runtimes`.
_FOR_EACH = re.compile(
    r"^\t*/\* For each NAME that has (a header|\w+): \*/\n(.*?)^\t*/\* End of each\. \*/\n",
    re.MULTILINE | re.DOTALL,
)


def read_source(machine: str, runtimes: Sequence[str]) -> str:
    """As one text, for the processor that `uname -m` calls `machine`.

    Each of `runtimes` has a header of that name in bpf/runtimes, and its position is its kind.
    """

    def with_includes(name: str, headers: dict[str, str]) -> str:
        text = _repeat_for_runtimes((SOURCE_DIRECTORY / name).read_text(), headers)
        return f'#line 1 "{name}"\n' + re.sub(
            r'#include "(.+)"',
            lambda found: with_includes(found[1].replace("MACHINE", machine), headers),
            text,
        )

    # A runtime's function may be in a file that its header includes.
    return with_includes("tidprof.c", {n: with_includes(f"runtimes/{n}.h", {}) for n in runtimes})


def _repeat_for_runtimes(text: str, headers: dict[str, str]) -> str:
    """Writes out each "For each NAME that has FUNCTION" block, for the headers that define it.

    A macro cannot do this, since bcc finds programs and map calls before macros are expanded.
    """

    def repeat(block: re.Match[str]) -> str:
        needed, body = block.groups()
        return "".join(
            body.replace("NAME", name)
            for name, header in headers.items()
            if needed == "a header" or f" {needed.replace('NAME', name)}(" in header
        )

    return _FOR_EACH.sub(repeat, text)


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
