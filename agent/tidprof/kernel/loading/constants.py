"""The constants that are filled in from the kernel's BTF at load. bpf/at_load.h has their forms."""

import re
from collections.abc import Collection

from tidprof.kernel.loading.btf import Btf

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_NAME = re.compile(r"\b(?:(?:OFFSET|SIZE|HAS)_[a-z]|LOADED_)\w+")
_FROM_BTF = re.compile(r"(OFFSET|SIZE|HAS)_(\w+?)(?:__(\w+))?")


def names_in(source: str) -> list[str]:
    return sorted(set(_NAME.findall(_COMMENT.sub("", source))))


def read_from_btf(btf: Btf, names: Collection[str]) -> dict[str, int]:
    """The names that this kernel cannot give a value are left out."""
    asked = {name: found.groups() for name in names if (found := _FROM_BTF.fullmatch(name))}
    layouts = btf.layouts({struct for _, struct, _ in asked.values()})
    values = {}
    for name, (question, struct, member) in asked.items():
        layout = layouts.get(struct)
        offset = layout.offsets.get(member) if layout else None
        if question == "HAS":
            values[name] = int(offset is not None)
        elif question == "SIZE" and layout:
            values[name] = layout.size
        elif offset is not None or f"HAS_{struct}__{member}" in asked:
            values[name] = offset or 0
    return values


def as_in_c(name: str) -> str:
    return name.partition("_")[2].replace("__", ".", 1)
