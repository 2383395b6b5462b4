import pytest

from tests.unit.formats.examples import LIBC, MAIN, native, script, wait
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.idle import idle_threads
from tidprof.profile.model import Profile, Stack

POLLING = Stack((native("main"), native("epoll_wait", module=LIBC), wait()))


def python(*places):
    pairs = (each.split(":") for each in places)
    frames = (script(name, "")._replace(file=f"/lib/{file}") for file, name in pairs)
    return (*frames, native("sem_wait", module=LIBC))


def java(*methods):
    return (*(script(f"{m}()", "") for m in methods), native("pthread_cond_wait", module=LIBC))


@pytest.mark.parametrize(
    ("frames", "is_idle"),
    [
        ((native("worker"), native("pthread_cond_wait", module=LIBC)), True),
        ((native("worker"), native("pthread_mutex_lock", module=LIBC)), False),
        ((native("query"), native("recv", module=LIBC)), False),
        ((native("poll"), native("read", module=LIBC)), False),
        (python("a.py:serve", "queue.py:Queue.get", "threading.py:Condition.wait"), True),
        (python("a.py:serve", "queue.py:Queue.put", "threading.py:Condition.wait"), False),
        (python("concurrent/futures/thread.py:_worker"), True),
        ((*python("a.py:serve"), native("_queue_SimpleQueue_get")), True),
        (python("concurrent/futures/thread.py:_worker", "a.py:transfer"), False),
        (python("concurrent/futures/_base.py:Future.result", "threading.py:Condition.wait"), False),
        (python(*["a.py:handle"] * 9, "queue.py:Queue.get", "threading.py:Condition.wait"), False),
        (java("java.util.concurrent.ThreadPoolExecutor.getTask", "java.lang.Object.wait"), True),
        (java("App.run", "java.util.concurrent.locks.ReentrantLock.lock"), False),
        (java("App.run", "java.util.concurrent.CountDownLatch.await"), False),
    ],
)
def test_a_thread_that_is_stuck_is_not_idle(frames, is_idle):
    profile = Profile(0, 10**7, mode="wall")
    profile.add(MAIN, Stack((*frames, wait())), 10**9)
    assert bool(idle_threads(profile)) == is_idle


def test_a_thread_that_also_works_is_kept():
    wall, waits = Profile(0, 10**7, mode="wall"), Profile(0, 10**7, mode="off-cpu")
    for profile in (wall, waits):
        profile.add(MAIN, POLLING, 10**10)
        hidden = FrameOptions(hide_idle=True).for_files(profile)
        assert not hidden.stacks
        assert hidden.notes == ["Left out, as only waiting for work: 1 thread."]
    wall.add(MAIN, Stack((native("main"), native("handle"))), 10**8)
    waits.accounted_ns[MAIN] = 10**8
    assert idle_threads(wall) == idle_threads(waits) == set()
