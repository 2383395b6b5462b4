"""Why a walk stopped short of the root."""

from enum import StrEnum


class Cut(StrEnum):
    """These spellings appear in profiles and in metric labels."""

    TOO_DEEP = "too_deep"
    COMPAT = "32_bit"
    UNKNOWN_CODE = "unknown_code"
    NO_UNWIND_INFO = "no_unwind_info"
    BAD_RULE = "bad_rule"
    BAD_RETURN_ADDRESS = "bad_return_address"
    STACK_NOT_COPIED = "stack_not_copied"
    STACK_SWITCH = "stack_switch"
    CODE_REPLACED = "code_replaced"
    AGENT_FAILED = "agent_failed"
    WAIT_NOT_CAPTURED = "wait_not_captured"


class CutError(Exception):
    def __init__(self, reason: Cut) -> None:
        self.reason = reason
