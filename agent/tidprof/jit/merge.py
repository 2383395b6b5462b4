"""Decides which code was at an address, from what each source claims."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tidprof.jit.code import Code
from tidprof.jit.source import PUBLISHING_DELAY_NS, Claim, Source
from tidprof.process.memory import Memory

# Runtimes patch calls and constants after publishing, and CPython publishes a marker in place
# of a trampoline's last 8 bytes. Unrelated code differs in most of its bytes.
MAX_PATCHED_BYTES = 8
# Fewer equal bytes than this could be any function's epilogue.
MIN_TELLING_BYTES = 8
# Code that is equal this far is taken to be equal.
MAX_COMPARED_BYTES = 16384
# How late a stamped record may name an address that nothing covered, when no bytes confirm it.
MAX_UNCONFIRMED_DELAY_NS = 100_000_000


class Verdict(NamedTuple):
    """The code that the sources agree was at an address, or why there is none."""

    code: Code | None
    # Whether it holds for other samples too, until some source changes at this code.
    is_lasting: bool = True
    # Why there is no answer, if that is worth counting.
    problem: str = ""


class Evidence:
    """The bytes that a sample saw at an address, if any, and the process's memory now."""

    def __init__(self, address: int, code_bytes: bytes, memory: Memory) -> None:
        self._address = address
        self._seen = code_bytes
        self._memory = memory

    def differences(self, code: Code) -> int | None:
        compared, differing = self._compare(code)
        return differing if compared else None

    def contradicts(self, code: Code) -> bool:
        return _is_other_code(*self._compare(code))

    def shows(self, code: Code) -> bool:
        compared, differing = self._compare(code)
        return differing == 0 and compared >= min(MIN_TELLING_BYTES, code.end - code.start)

    def confirms(self, code: Code) -> bool:
        """Tell whether the code is still in place, or else, with no memory left, was seen."""
        published, live = self._published_and_live(code)
        return published == live and not self.differences(code) if live else self.shows(code)

    def is_gone(self, code: Code) -> bool:
        return _is_other_code(*_compare(*self._published_and_live(code)))

    def _published_and_live(self, code: Code) -> tuple[bytes, bytes]:
        published = code.read(code.start, MAX_COMPARED_BYTES)
        return published, self._memory.read(code.start, len(published))

    def _compare(self, code: Code) -> tuple[int, int]:
        if not self._seen:
            return 0, 0
        return _compare(code.read(self._address, len(self._seen)), self._seen)


def decide(sources: Sequence[Source], address: int, time_ns: int, evidence: Evidence) -> Verdict:
    claims = {source: source.claim(address, time_ns) for source in sources}
    believed, problem, is_lasting = _believed(claims, evidence)
    best = _newest_then_richest(
        [code for code in believed if not _is_overwritten(code, sources)], evidence
    )
    is_refuted = False
    refuted = [claim.current for claim in claims.values() if claim.current]
    refuted = [code for code in refuted if evidence.contradicts(code)]
    if best is not None and any(_is_same(best, code) for code in refuted):
        best, is_refuted, problem = None, True, "contradicted_jit_name"
    is_lasting &= not refuted

    rivals = _rivals(claims, best)
    if any(claim.needs_proof for claim in claims.values()):
        return _choose(
            [code for code in (best, *rivals) if code and evidence.shows(code)], evidence
        )
    if rivals:
        return _choose([best, *rivals] if best else rivals, evidence)
    early = _running_early(claims, best, time_ns, evidence)
    if early is not None and (best is not None or not problem or evidence.shows(early)):
        return Verdict(early, is_lasting=False)
    if best is not None:
        return Verdict(best, is_lasting)
    is_open = is_refuted or any(claim.later or claim.current for claim in claims.values())
    return Verdict(None, not (is_open or problem), problem)


def _believed(claims: dict[Source, Claim], evidence: Evidence) -> tuple[list[Code], str, bool]:
    """Keep the current code that nothing unread or unflushed can have replaced."""
    believed, problem, is_lasting = [], "", True
    prompt = [
        claim.current
        for source, claim in claims.items()
        if source.is_prompt and source.is_known and claim.current
    ]
    for source, claim in claims.items():
        if claim.is_lost:
            problem = "ambiguous_jit_name"
        if (code := claim.current) is None:
            continue
        if source.is_known or any(_is_same(code, other) for other in prompt):
            believed.append(code)
        elif not prompt and evidence.confirms(code):
            believed.append(code)
            is_lasting = False
        else:
            problem = problem or "unconfirmed_jit_name"
    return believed, problem, is_lasting


def _is_overwritten(code: Code, sources: Sequence[Source]) -> bool:
    """Tell whether another source has since put other code over a part of it."""
    return any(
        (mark.is_removal or mark.start != code.start)
        and mark.earliest_ns > code.latest_ns + (0 if mark.is_removal else PUBLISHING_DELAY_NS)
        for source in sources
        if len(sources) > 1
        for mark in source.marks(code.start, code.end)
    )


def _newest_then_richest(codes: list[Code], evidence: Evidence) -> Code | None:
    if len(codes) < 2:
        return codes[0] if codes else None
    best, *others = sorted(codes, key=_richness, reverse=True)
    for other in others:
        if _is_same(best, other) or other.latest_ns < best.earliest_ns:
            continue
        if other.earliest_ns > best.latest_ns + PUBLISHING_DELAY_NS:
            # Later, yet it may only be another spelling for code that is still there.
            if (other.start, other.end) != (best.start, best.end) or not evidence.confirms(best):
                best = other
        elif evidence.contradicts(best) or (not evidence.shows(best) and evidence.is_gone(best)):
            best = other
    return best


def _rivals(claims: dict[Source, Claim], best: Code | None) -> list[Code]:
    """Return the other code that may have been there, going by sources without times."""
    stamped = [claim for source, claim in claims.items() if source.has_times and source.is_known]
    rivals: list[Code] = []
    for source, claim in claims.items():
        is_dated = any(_accounts_for(other, claim.possible) for other in stamped)
        if not is_dated and (source.is_known or best is not None):
            rivals += claim.possible
    if best is not None:
        rivals = [code for code in rivals if code.has_rules or not _is_same(code, best)]
    return rivals


def _accounts_for(stamped: Claim, possible: Sequence[Code]) -> bool:
    """Tell whether a source with times shows where in this sequence the moment lies."""
    if stamped.current is None or not possible:
        return False
    return any(
        (before is None or _is_same(before, stamped.current))
        and (after is None or (stamped.later is not None and _is_same(after, stamped.later)))
        for before, after in pairwise([None, *possible, None])
    )


def _choose(codes: list[Code], evidence: Evidence) -> Verdict:
    refuted = [code for code in codes if evidence.contradicts(code)]
    if any(evidence.shows(code) for code in codes):
        refuted += [code for code in codes if evidence.differences(code)]
    codes = [
        code
        for code in codes
        if code not in refuted
        and not any(code.source != other.source and _is_same(code, other) for other in refuted)
    ]
    if codes:
        best = max(codes, key=_richness)
        is_contested = bool(refuted) and bool(evidence.differences(best))
        if not is_contested and all(_is_interchangeable(best, other) for other in codes):
            return Verdict(best, is_lasting=False)
    return Verdict(None, is_lasting=False, problem="ambiguous_jit_name")


def _running_early(
    claims: dict[Source, Claim], best: Code | None, time_ns: int, evidence: Evidence
) -> Code | None:
    """Return the code that ran before it was published, if any."""
    if best is not None and not any(claim.later for claim in claims.values()):
        return None
    found = []
    for source, claim in claims.items():
        if (code := claim.later) is None:
            continue
        if evidence.contradicts(code):
            if best is None:
                return None
            continue
        delay = code.earliest_ns - time_ns
        if best is None:
            if not source.has_times or delay <= MAX_UNCONFIRMED_DELAY_NS or evidence.shows(code):
                found.append(code)
        elif source.has_times and delay <= PUBLISHING_DELAY_NS:
            ours, theirs = evidence.differences(best), evidence.differences(code)
            fits_better = ours is not None and theirs is not None and theirs < ours
            if fits_better or (best.source != code.source and _is_same(best, code)):
                found.append(code)
    return _first_published(found)


def _first_published(codes: Iterable[Code]) -> Code | None:
    best = None
    for code in sorted(codes, key=_richness, reverse=True):
        if best is None or (code.latest_ns < best.earliest_ns and not _is_same(best, code)):
            best = code
    return best


def _is_same(one: Code, other: Code) -> bool:
    # Erlang's perf map puts a "$" before the names in its jitdump.
    return one.start == other.start and one.name.lstrip(b"$") == other.name.lstrip(b"$")


def _is_interchangeable(one: Code, other: Code) -> bool:
    if one is other or (_is_same(one, other) and not (one.has_rules and other.has_rules)):
        return True
    # Two sources may spell one function differently. One source's two names are two functions.
    if one.start != other.start or (one.source == other.source and one.name != other.name):
        return False
    published = one.read(one.start, MAX_COMPARED_BYTES)
    return bool(published) and published == other.read(other.start, MAX_COMPARED_BYTES)


def _richness(code: Code) -> tuple[bool, bool, bool]:
    return code.has_rules, code.has_lines, bool(code.read(code.start, 1))


def _compare(published: bytes, seen: bytes) -> tuple[int, int]:
    """Count the bytes compared and those that differ. Zeros were published before being filled."""
    size = min(len(published), len(seen))
    if published.count(0, 0, size) == size:
        return 0, 0
    difference = int.from_bytes(published[:size]) ^ int.from_bytes(seen[:size])
    return size, size - difference.to_bytes(size).count(0)


def _is_other_code(compared: int, differing: int) -> bool:
    return differing > max(MAX_PATCHED_BYTES, compared // 2)
