"""Spellings that every format shares."""

# A thread may give itself an empty name, which would read as a missing field.
NO_NAME = "[no name]"


def visible(name: str) -> str:
    return name if name.strip() else NO_NAME


def cut_label(reason: str) -> str:
    return f"[cut: {reason}]"
