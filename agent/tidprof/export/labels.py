"""Spellings that every format shares."""

import re

from tidprof.profile.model import Thread

# A thread may give itself an empty name, which would read as a missing field.
NO_NAME = "[no name]"
# In formats that have only names, it follows a leaf that is uncertain.
UNCERTAIN_LABEL = "[uncertain: or code inlined here]"

_PLACEHOLDER = re.compile(r"\[(unknown( \w+)?|unwalked frames|.*\+0x[0-9a-f]+)\]")


def visible(name: str) -> str:
    return name if name.strip() else NO_NAME


def is_placeholder(name: str) -> bool:
    """Whether this is what a frame without a name is called."""
    return bool(_PLACEHOLDER.fullmatch(name))


def cut_label(reason: str) -> str:
    return f"[cut: {reason}]"


def cut_reason(label: str) -> str:
    """The reverse of `cut_label`; empty for any other name."""
    reason = label.removeprefix("[cut: ").removesuffix("]")
    return reason if label == cut_label(reason) else ""


def thread_label(thread: Thread, count: int = 1) -> str:
    """For `count` threads with this one's names."""
    return " ".join(filter(None, thread_label_parts(thread, count)))


def thread_label_parts(thread: Thread, count: int) -> tuple[str, str]:
    """The name, and in brackets whatever else is known. An imported profile may know nothing."""
    which = f"{count:,} threads" if count > 1 else f"tid {thread.tid}" if thread.tid else ""
    details = ", ".join(filter(None, [visible(thread.process) if thread.process else "", which]))
    return visible(thread.name), f"({details})" if details else ""
