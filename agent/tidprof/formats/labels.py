"""Spellings that every format shares."""

import re

from tidprof.profile.model import Thread
from tidprof.profile.text import original_bytes
from tidprof.targets.globs import NAME_BYTES

# A thread may give itself an empty name, which would read as a missing field.
NO_NAME = "[no name]"
# In formats that have only names, it follows a leaf that is uncertain.
UNCERTAIN_LABEL = "[uncertain: or code inlined here]"
_MAIN_MARK = " [main]"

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


def process_label(thread: Thread) -> str:
    """Its process, for people: the whole name if the kernel has cut it, and what tells it apart."""
    is_shortened = original_bytes(thread.executable)[:NAME_BYTES] == original_bytes(thread.process)
    name = visible(thread.executable if is_shortened else thread.process)
    # The container comes first, since a narrow column cuts the end, and replicas differ only there.
    place = f"{thread.container_name}:" if thread.container else ""
    return " ".join(filter(None, [place, name, thread.subject]))


def thread_name(thread: Thread) -> str:
    """For people. A main thread is marked, unless its name says so."""
    is_unmarked = thread.is_main and "main" not in thread.name.casefold()
    return visible(thread.name) + (_MAIN_MARK if is_unmarked else "")


def shown_names(thread: Thread) -> tuple[str, str]:
    """Threads that have the same are namesakes, and may share a row or a lane."""
    return process_label(thread), thread_name(thread)


def thread_label(thread: Thread, count: int = 1) -> str:
    """For `count` threads with this one's names."""
    return " ".join(filter(None, thread_label_parts(thread, count)))


def thread_label_parts(thread: Thread, count: int) -> tuple[str, str]:
    """The name, and in brackets whatever else is known. An imported profile may know nothing."""
    which = f"{count:,} threads" if count > 1 else f"tid {thread.tid}" if thread.tid else ""
    details = ", ".join(filter(None, [process_label(thread) if thread.process else "", which]))
    return thread_name(thread), f"({details})" if details else ""
