"""Probes the kernel for what the BPF programs use. Distributions backport, so no version tells."""

from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.kernel.loading.btf import Btf


class _Feature(NamedTuple):
    # It is in the kernel's BTF if the kernel has the feature.
    function: str
    description: str
    fix: str


def _needs(version: str, option: str) -> str:
    return f"Boot Linux {version} or later, built with {option}=y."


ITERATOR = "bpf_iter_task"
_FOR_SAMPLING = (
    _Feature("bpf_ringbuf_reserve", "BPF ring buffers", _needs("5.15", "CONFIG_BPF_SYSCALL")),
    _Feature(ITERATOR, "BPF task iterators", _needs("5.15", "CONFIG_BPF_SYSCALL")),
    _Feature("bpf_task_pt_regs", "a task's registers in BPF", _needs("5.15", "CONFIG_BPF_EVENTS")),
)
_FOR_WAITS = (
    _Feature(
        "bpf_copy_from_user_task",
        "reading the stacks of blocked threads",
        "Boot Linux 5.18 or later, or record in the cpu mode.",
    ),
)


def check_features(btf: Btf, with_waits: bool) -> int:
    """Returns the id of the task iterator, which programs are loaded with."""
    features = (*_FOR_SAMPLING, *(_FOR_WAITS if with_waits else ()))
    ids = btf.function_ids([feature.function for feature in features])
    for function, description, fix in features:
        if function not in ids:
            raise TidprofError(f"this kernel lacks {description} ({function}). {fix}")
    return ids[ITERATOR]
