"""Folded stacks: ``process;thread;root frame;...;leaf frame WEIGHT``."""

from collections import Counter
from functools import cache
from itertools import accumulate, pairwise

from tidprof.formats.labels import UNCERTAIN_LABEL, cut_label, visible
from tidprof.profile.model import CodeKind, Frame, Profile
from tidprof.profile.per_frame import PerFrame

_SUFFIXES = {
    CodeKind.KERNEL: "_[k]",
    CodeKind.NATIVE: "",
    CodeKind.JIT: "_[j]",
    CodeKind.INTERPRETED: "_[j]",
    CodeKind.WAITING: "",
}
INLINED_SUFFIX = "_[i]"


def render(profile: Profile) -> bytes:
    field, frame_fields = cache(_field), PerFrame(_frame_field)
    # The nanoseconds that a weight of 1 stands for, or 0 if weights are counts of samples.
    unit_ns = profile.shortest_period_ns if profile.mode == "cpu" else 1000
    weights: Counter[str] = Counter()
    for (thread, stack), weight in profile.stacks.items():
        # An imported profile may know nothing of processes or threads.
        is_known = thread.pid or not profile.is_imported
        fields = [field(name) for name in (thread.process, thread.name) if name or is_known]
        if stack.cut:
            fields.append(field(cut_label(stack.cut)))
        fields += frame_fields(stack.frames)
        weights[";".join(fields)] += weight.nanoseconds if unit_ns else weight.samples
    lines = sorted(weights)
    if profile.mode == "cpu" and unit_ns:
        # Many lines hold one sample, and rounding each by itself would move them all one way.
        sums = [round(ns / unit_ns) for ns in accumulate(map(weights.__getitem__, lines))]
        counts = [after - before for before, after in pairwise([0, *sums])]
    else:
        counts = [round(weights[line] / unit_ns) if unit_ns else weights[line] for line in lines]
    return "".join(f"{line} {n}\n" for line, n in zip(lines, counts, strict=True)).encode()


def _frame_field(frame: Frame) -> str:
    field = _field(frame.function) + (INLINED_SUFFIX if frame.inlined else _SUFFIXES[frame.kind])
    return f"{field};{UNCERTAIN_LABEL}" if frame.is_uncertain else field


def _field(name: str) -> str:
    return visible(name).replace(";", ":")
