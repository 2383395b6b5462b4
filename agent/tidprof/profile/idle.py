"""Finds the threads that only wait for work.

A thread that is stuck never runs either, and is what the user is looking for. So a wait counts as
idle only if its stack is known to be one for work, and not for a lock, a reply or a timer.
"""

import re
from collections import Counter
from functools import cache

from tidprof.profile.filters import keep_threads
from tidprof.profile.model import CodeKind, Frame, Profile, Stack, Thread
from tidprof.profile.modules import is_system_library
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


def idle_threads(profile: Profile) -> set[Thread]:
    """Empty for a profile of CPU time."""
    if profile.mode == "cpu":
        return set()
    is_idle = cache(_waits_for_work)
    whole: Counter[Thread] = Counter()
    busy = profile.accounted_ns.copy() if profile.mode == "off-cpu" else Counter()
    for (thread, stack), weight in profile.stacks.items():
        whole[thread] += weight.nanoseconds
        busy[thread] += 0 if is_idle(stack) else weight.nanoseconds
    return {thread for thread, ns in whole.items() if busy[thread] <= _MAX_BUSY_SHARE * ns}


def without_idle_threads(profile: Profile) -> Profile:
    if not (idle := idle_threads(profile)):
        return profile
    kept = keep_threads(profile, lambda thread: thread not in idle)
    kept.notes.append(f"Left out, as only waiting for work: {plural(len(idle), 'thread')}.")
    return kept


def _waits_for_work(stack: Stack) -> bool:
    scripts = [_spelling(f) for f in stack.frames if f.is_of_language and not f.is_machinery]
    if not scripts:
        return any(map(_is_native_wait, stack.frames))
    if any(map(_RESULT.search, scripts)):
        return False
    if any(map(_JAVA_POOL.match, scripts)) or _PYTHON_LOOP.search(scripts[-1]):
        return True
    own = [index for index, name in enumerate(scripts) if not _THREADING.match(name)]
    called = scripts[own[-1] :] if own else scripts
    return len(own) <= _MAX_OWN_FRAMES and any(map(_CONDITION.search, called))


def _spelling(frame: Frame) -> str:
    """A Java method's name has its package. Another function's needs its file."""
    return frame.function if frame.function.endswith(")") else f"{frame.file}:{frame.function}"


def _is_native_wait(frame: Frame) -> bool:
    if frame.kind is not CodeKind.NATIVE:
        return False
    pattern = _NATIVE if is_system_library(frame.module) else _OWN_SCHEDULER
    return bool(pattern.match(frame.function))
