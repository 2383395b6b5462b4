"""Why a walk stopped short of the root."""

from enum import StrEnum

from tidprof.profile.model import UNKNOWN_JIT, Stack


class Cut(StrEnum):
    """The reasons for which a stack may lack its outer frames.

    These spellings appear in profiles and in metric labels.
    """

    TOO_DEEP = "too_deep"
    COMPAT = "32_bit"
    UNKNOWN_CODE = "unknown_code"
    NO_UNWIND_INFO = "no_unwind_info"
    BAD_RULE = "bad_rule"
    BAD_RETURN_ADDRESS = "bad_return_address"
    STACK_NOT_COPIED = "stack_not_copied"
    STACK_SWITCH = "stack_switch"
    CALLERS_ON_HEAP = "callers_on_heap"
    CODE_REPLACED = "code_replaced"
    AGENT_FAILED = "agent_failed"
    WAIT_NOT_CAPTURED = "wait_not_captured"


class CutError(Exception):
    """Ends a walk, which keeps the frames that it has found so far."""

    def __init__(self, reason: Cut) -> None:
        self.reason = reason


_PASSING = (Cut.WAIT_NOT_CAPTURED, Cut.STACK_NOT_COPIED, Cut.STACK_SWITCH, Cut.CODE_REPLACED)


def may_improve(stack: Stack) -> bool:
    """Whether it has a flaw that comes from bad timing, and that another try may not have."""
    return stack.cut in _PASSING or any(frame.function == UNKNOWN_JIT for frame in stack.frames)
