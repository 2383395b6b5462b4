"""Writes the targets' globs into the maps that BPF matches names against."""

from collections import defaultdict
from collections.abc import Sequence
from ctypes import c_uint32

from tidprof.kernel import abi
from tidprof.kernel.hashing import WORD_MASK
from tidprof.kernel.maps import Map
from tidprof.targets.globs import NAME_BYTES, Glob
from tidprof.targets.target import Target

# BPF stops at the first pattern that is all zeros, so a gap holds one that decides nothing.
_GAP = abi.Pattern(accept=1), abi.LongPattern(accept=1)
_END = abi.Pattern(), abi.LongPattern()


class NamePatterns:
    """Keeps the maps of patterns equal to the targets' globs."""

    def __init__(self, descriptors: dict[str, int]) -> None:
        self._patterns = Map(descriptors["patterns"], c_uint32, abi.Pattern)
        self._long_patterns = Map(descriptors["long_patterns"], c_uint32, abi.LongPattern)
        self._indexes: dict[Glob, int] = {}
        self._process_targets: dict[Glob, int] = {}

    def write(self, bits: Sequence[tuple[int, Target]]) -> None:
        verdicts: defaultdict[Glob, abi.Verdict] = defaultdict(abi.Verdict)
        for bit, target in bits:
            for glob in target.process_globs:
                verdicts[glob].process_targets |= bit
            for glob in target.thread_globs:
                verdicts[glob].thread_targets |= bit
            for glob in target.excluded_globs:
                verdicts[glob].excluding_targets |= bit
        # BPF may be reading them, so a pattern that stays must not move.
        old_count = max(self._indexes.values(), default=-1) + 1
        indexes = {glob: i for glob, i in self._indexes.items() if glob in verdicts}
        free = sorted(set(range(abi.MAX_PATTERNS)) - set(indexes.values()))
        indexes.update(zip([glob for glob in verdicts if glob not in indexes], free, strict=False))
        self._indexes = indexes
        self._process_targets = {
            glob: each.process_targets for glob, each in verdicts.items() if each.process_targets
        }
        entries = {index: _both_forms(glob, verdicts[glob]) for glob, index in indexes.items()}
        count = max(entries, default=-1) + 1
        for index in range(max(count, old_count)):
            pattern, long_pattern = entries.get(index, _GAP if index < count else _END)
            self._patterns.put(c_uint32(index), pattern)
            self._long_patterns.put(c_uint32(index), long_pattern)

    def judge_executable(self, name: bytes) -> tuple[int, int]:
        """The `executable_targets` and `misled_targets`, as bpf/select_executable.h finds them."""
        whole = start = start_if_cut = 0
        if 0 < len(name) <= abi.MAX_EXECUTABLE_NAME:
            for glob, targets in self._process_targets.items():
                whole |= targets * glob.matches(name)
                start |= targets * glob.matches(name[:NAME_BYTES])
                start_if_cut |= targets * glob.matches_once_cut(name[:NAME_BYTES])
        return whole, start_if_cut & ~start


def _both_forms(glob: Glob, verdict: abi.Verdict) -> tuple[abi.Pattern, abi.LongPattern]:
    """One for the kernel's names, and one for those of executables."""
    short, long = glob.cut(), glob.cut(abi.MAX_EXECUTABLE_NAME)
    return (
        abi.Pattern(verdict, short.stay, short.accept, 0, short.enter),
        abi.LongPattern(
            verdict.process_targets,
            long.stay,
            glob.accept & WORD_MASK,
            short.accept if glob.is_long else 0,
            long.enter,
        ),
    )
