"""Finds the threads that only wait for work.

A thread that is stuck never runs either, and is what the user is looking for. So a wait counts as
idle only if its stack is known to be one for work, and not for a lock, a reply or a timer.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tidprof.profile.filters import keep_threads
from tidprof.profile.model import CodeKind, Frame, Profile, Thread
from tidprof.profile.modules import is_system_library
from tidprof.profile.per_frame import PerFrame
from tidprof.profile.quality import plural

# An idle thread still wakes to look around, and a sample may fall in that.
_MAX_BUSY_SHARE = 0.005

# Event loops, listeners and the pools of the standard libraries, at any depth.
_JAVA_POOL = re.compile(
    r"[\w.]+ThreadPoolExecutor\.getTask\(|java\.util\.concurrent\.ForkJoinPool\.awaitWork\("
    r"|java\.lang\.ref\.Reference(Queue\.remove|\.waitForReferencePendingList)|java\.util\.TimerThread"
    r"|sun\.nio\.ch\.(SelectorImpl\.select|\w*Poller\.poll|\w+Impl\.accept)\("
    r"|java\.net\.ServerSocket\.accept\(|io\.netty\.channel\.epoll\.Native\.epollWait"
    r"|java\.lang\.VirtualThread\.unblockVirtualThreads\(|[\w.]+\.DelayScheduler\.loop\("
)
_PYTHON_LOOP = re.compile(
    r"(concurrent/futures/thread|multiprocessing/pool)\.py:_?worker|/socket\.py:socket\.accept"
    r"|/selectors\.py:\w+\.select|/asyncio/runners\.py:Runner\.run|/gunicorn/\S+\.(wait|sleep)$"
)
# Queues, conditions and joins. Deep in a program's own code these wait for a result instead.
_CONDITION = re.compile(
    r"java\.lang\.(Object\.wait|Thread\.join)|java\.util\.concurrent\.\w*(Queue|Deque)\.(take|poll)"
    r"|[\w.]+\$ConditionObject\.await|/(threading|queue|queues)\.py:\w+\.(wait|get|join)$"
    r"|/threading\.py:_shutdown$|:Thread::(Queue#pop|ConditionVariable#wait)"
)
_RESULT = re.compile(
    r"/concurrent/futures/_base\.py|/subprocess\.py|\.py:\w*(Queue\.put|Semaphore\.acquire|Barrier)"
    r"|java\.util\.concurrent\.\w*(Queue|Deque)\.(put|offer)|java\.lang\.Process"
)
_THREADING = re.compile(r"(java|jdk|sun)\.|.*/(threading|queue|multiprocessing/\w+|runpy)\.py:")
_MAX_OWN_FRAMES = 4
# In a stack that has no script's frames: the C library's waits for an event, and Go's.
_NATIVE = re.compile(
    r"(_*GI)?_*(libc_)?(pthread_(cond_\w*wait|\w*join)|(new_)?sem_\w*wait|epoll_p?wait|p?poll"
    r"|p?select|accept|sig\w*wait|sigsuspend|pause|wait(pid|4|id)\b)"
)
_OWN_SCHEDULER = re.compile(
    r"runtime\.(findRunnable|findrunnable|sysmon|templateThread|stoplockedm|notetsleepg)$"
    r"|uv__io_poll$|tokio::runtime::.*::park|rayon_core::sleep::"
)


class _Traits(NamedTuple):
    """Which of the patterns above a frame matches."""

    is_script: bool = False
    is_event: bool = False
    is_pool: bool = False
    is_loop: bool = False
    is_condition: bool = False
    is_for_result: bool = False
    is_threading: bool = False


def idle_threads(profile: Profile) -> set[Thread]:
    """Empty for a profile of CPU time."""
    if profile.mode == "cpu":
        return set()
    traits_of = PerFrame(_traits_of)
    whole: Counter[Thread] = Counter()
    busy = profile.accounted_ns.copy() if profile.mode == "off-cpu" else Counter()
    for (thread, stack), weight in profile.stacks.items():
        whole[thread] += weight.nanoseconds
        busy[thread] += 0 if _waits_for_work(traits_of(stack.frames)) else weight.nanoseconds
    return {thread for thread, ns in whole.items() if busy[thread] <= _MAX_BUSY_SHARE * ns}


def without_idle_threads(profile: Profile) -> Profile:
    if not (idle := idle_threads(profile)):
        return profile
    kept = keep_threads(profile, lambda thread: thread not in idle)
    kept.notes.append(f"Left out, as only waiting for work: {plural(len(idle), 'thread')}.")
    return kept


def _waits_for_work(frames: Sequence[_Traits]) -> bool:
    scripts = [each for each in frames if each.is_script]
    if not scripts:
        return any(each.is_event for each in frames)
    if any(each.is_for_result for each in scripts):
        return False
    if scripts[-1].is_loop or any(each.is_pool for each in frames):
        return True
    own = [index for index, each in enumerate(scripts) if not each.is_threading]
    called = scripts[own[-1] :] if own else scripts
    return len(own) <= _MAX_OWN_FRAMES and any(each.is_condition for each in called)


def _traits_of(frame: Frame) -> _Traits:
    if not frame.is_of_language or frame.is_machinery:
        return _Traits(is_event=_is_native_wait(frame), is_pool=_is_simple_queue(frame))
    # A Java method's name has its package. Another function's needs its file.
    name = frame.function if frame.function.endswith(")") else f"{frame.file}:{frame.function}"
    return _Traits(
        is_script=True,
        is_pool=bool(_JAVA_POOL.match(name)),
        is_loop=bool(_PYTHON_LOOP.search(name)),
        is_condition=bool(_CONDITION.search(name)),
        is_for_result=bool(_RESULT.search(name)),
        is_threading=bool(_THREADING.match(name)),
    )


def _is_simple_queue(frame: Frame) -> bool:
    """Python's, which is written in C and blocks only in `get`."""
    return frame.module.name.startswith("_queue.") or frame.function.startswith("_queue_Simple")


def _is_native_wait(frame: Frame) -> bool:
    if frame.kind is not CodeKind.NATIVE:
        return False
    pattern = _NATIVE if is_system_library(frame.module) else _OWN_SCHEDULER
    return bool(pattern.match(frame.function))
