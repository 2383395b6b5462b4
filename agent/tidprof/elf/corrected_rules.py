"""Corrects published rules that are known to lead to false callers."""

from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Row, Saved

_ARM64_LINK, _ARM64_SP = 30, 31
# glibc's _dl_runtime_resolve is entered with a pair that the PLT has pushed. Its rules find the
# return address in that pair, but leave the pair out of the frame. No true rule looks like this.
_LAZY_BINDING_ENTRY = FrameRule(
    Cfa(_ARM64_SP, 0), (RegisterRule(_ARM64_LINK, Saved.AT_OFFSET, 8),), _ARM64_LINK
)
_PAIR_SIZE = 16


def corrected(rows: list[Row]) -> list[Row]:
    """The rows are those of one whole function."""
    # A landing pad for branch protection may come first.
    if _LAZY_BINDING_ENTRY not in [row.rule for row in rows[:2]]:
        return rows
    return [row._replace(rule=_with_pair(row.rule)) for row in rows]


def _with_pair(rule: FrameRule) -> FrameRule:
    registers = tuple(
        each._replace(operand=each.operand - _PAIR_SIZE) if each.how is Saved.AT_OFFSET else each
        for each in rule.registers
    )
    cfa = rule.cfa._replace(offset=rule.cfa.offset + _PAIR_SIZE)
    return rule._replace(cfa=cfa, registers=registers)
