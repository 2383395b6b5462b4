"""Reduces call-frame information to the few kinds of rule that BPF can follow."""

from tidprof.arch import native
from tidprof.elf.module import ElfModule
from tidprof.elf.rules import FrameRule, Saved
from tidprof.kernel.abi import RuleKind
from tidprof.kernel.unwind_tables import CHUNK_SIZE, FOR_AGENT, IN_LINK_REGISTER, KernelRule
from tidprof.support.bounded_cache import BoundedCache

_NONE = KernelRule(RuleKind.NONE)
_OUTERMOST = KernelRule(RuleKind.OUTERMOST)
_BY_BASE = {native.SP: RuleKind.SP_BASED, native.FP: RuleKind.FP_BASED}


# By the `id` of a rule, which the entry keeps alive. Hashing a rule takes microseconds.
_reduced = BoundedCache[int, tuple[KernelRule, FrameRule]](4096)


def reduce_rule(rule: FrameRule) -> KernelRule:
    return (_reduced.find(id(rule)) or _reduced.put(id(rule), (_reduce(rule), rule)))[0]


def _reduce(rule: FrameRule) -> KernelRule:
    saved = {saved.register: saved for saved in rule.registers if saved.how is not Saved.SAME_VALUE}
    pc, fp = saved.get(rule.return_register), saved.get(native.FP)
    if pc is not None and pc.how is Saved.UNDEFINED:
        return _OUTERMOST
    if rule.is_signal_frame:
        return KernelRule(RuleKind.SIGNAL) if native.is_kernel_signal_frame(rule) else FOR_AGENT
    if native.SP in saved or (pc is None and rule.return_register != native.LINK):
        return FOR_AGENT
    if not all(s.how is Saved.AT_OFFSET and 0 < abs(s.operand) < 1 << 31 for s in (pc, fp) if s):
        return FOR_AGENT
    offsets = fp.operand if fp else 0, pc.operand if pc else IN_LINK_REGISTER
    if (threshold := native.plt_threshold(rule.cfa)) is not None:
        return KernelRule(RuleKind.PLT, threshold, *offsets)
    if rule.cfa.expression is not None or abs(rule.cfa.offset) >= 1 << 31:
        return FOR_AGENT
    kind = RuleKind.OTHER_STACK if rule.switches_stack else _BY_BASE.get(rule.cfa.register)
    return FOR_AGENT if kind is None else KernelRule(kind, rule.cfa.offset, *offsets)


def chunk_rows(module: ElfModule, start: int) -> list[tuple[int, KernelRule]]:
    """Each offset in the chunk at which the rule changes, from 0 on."""
    end, entry = start + CHUNK_SIZE, module.bare_entry_code
    spans = [(r.start, r.end, reduce_rule(r.rule)) for r in module.frames.rows_between(start, end)]
    if entry and entry.start < end and entry.stop > start:
        spans = sorted([*spans, (entry.start, entry.stop, _OUTERMOST)])
    rules = {0: _NONE}
    for span_start, span_end, rule in spans:
        rules[max(span_start - start, 0)] = rule
        if span_end < end:
            rules[span_end - start] = _NONE
    rows: list[tuple[int, KernelRule]] = []
    for offset, rule in rules.items():
        if not rows or rows[-1][1] != rule:
            rows.append((offset, rule))
    return rows
