"""Work that waits without a thread: asyncio tasks, goroutines and virtual threads."""

from typing import NamedTuple

from tidprof.profile.model import Frame, Profile, Stack
from tidprof.profile.per_frame import distinct_frames

ASYNCIO_TASK, GOROUTINE, VIRTUAL_THREAD = "asyncio task", "goroutine", "virtual thread"
# Of one process. Reading so many takes some seconds.
MAX_TASKS = 100_000

_ASYNCIO_LOOPS = ("/asyncio/base_events.py", "/asyncio/runners.py")
_GO_ROOTS = ("runtime.goexit", "runtime.mcall", "runtime.mstart")
_REMEDIES = {
    ASYNCIO_TASK: "'tidprof dump --tasks' shows what each awaits.",
    GOROUTINE: "'tidprof dump --tasks' shows where each waits.",
    VIRTUAL_THREAD: "'jcmd PID Thread.dump_to_file FILE' shows where each waits.",
}


class Task(NamedTuple):
    """One that is suspended, and so on no thread's stack."""

    pid: int
    kind: str
    name: str
    # In its runtime's words, such as "chan receive" or "task fetch".
    awaits: str
    stack: Stack


def kinds_in(profile: Profile) -> set[str]:
    """Those that the profile's frames and threads show its programs to have."""
    kinds = set(map(_kind_shown_by, distinct_frames([profile])))
    if any(thread.name.startswith("VirtualThread-") for thread, _ in profile.stacks):
        kinds.add(VIRTUAL_THREAD)
    return kinds - {""}


def note_on(kind: str) -> str:
    return f"Suspended {kind}s are on no thread, so their waits are not here. {_REMEDIES[kind]}"


def notes_on_missing_waits(profile: Profile) -> list[str]:
    return [] if profile.mode == "cpu" else list(map(note_on, sorted(kinds_in(profile))))


def _kind_shown_by(frame: Frame) -> str:
    if frame.file.endswith(_ASYNCIO_LOOPS):
        return ASYNCIO_TASK
    if frame.function in _GO_ROOTS:
        return GOROUTINE
    return VIRTUAL_THREAD if frame.function.startswith("java.lang.VirtualThread.") else ""
