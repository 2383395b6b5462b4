"""Folded stacks: ``process;thread;root frame;...;leaf frame WEIGHT``."""

from collections import Counter
from functools import cache

from tidprof.export.labels import cut_label, visible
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
    in_samples = profile.mode == "cpu"
    weights: Counter[str] = Counter()
    for (thread, stack), weight in profile.stacks.items():
        # An imported profile may know nothing of processes or threads.
        is_known = thread.pid or not profile.is_imported
        fields = [field(name) for name in (thread.process, thread.name) if name or is_known]
        if stack.cut:
            fields.append(field(cut_label(stack.cut)))
        fields += frame_fields(stack.frames)
        weights[";".join(fields)] += weight.samples if in_samples else weight.nanoseconds
    return "".join(
        f"{line} {total if in_samples else round(total / 1000)}\n"
        for line, total in sorted(weights.items())
    ).encode()


def _frame_field(frame: Frame) -> str:
    return _field(frame.function) + (INLINED_SUFFIX if frame.inlined else _SUFFIXES[frame.kind])


def _field(name: str) -> str:
    return visible(name).replace(";", ":")
