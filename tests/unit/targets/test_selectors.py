import os
import threading

import pytest

from tidprof.errors import TidprofError, UsageError
from tidprof.targets import cgroups
from tidprof.targets.selectors import Selectors
from tidprof.targets.target import Target, Task


@pytest.mark.parametrize(
    ("unit", "directory"),
    [
        ("nginx", b"nginx.service"),
        ("php8.2-fpm", b"php8.2-fpm.service"),
        ("app@eu-1", b"app@eu-1.service"),
        ("system-app\\x2dpool.slice", b"system-app\\x2dpool.slice"),
        ("session-3.scope", b"session-3.scope"),
        ("memory", b"_memory.service"),
        ("timer", b"timer.service"),
    ],
)
def test_a_units_directory(unit, directory):
    assert cgroups.unit_directory(unit) == directory


@pytest.mark.parametrize("unit", ["", "a/b", "web*", "getty@", "x.timer", "-.slice", "a" * 90])
def test_a_unit_that_could_never_match_is_refused(unit):
    with pytest.raises(UsageError):
        cgroups.unit_directory(unit)


def test_a_cgroup_may_be_spelled_in_several_ways(monkeypatch):
    monkeypatch.setattr(cgroups, "mount_point", lambda: b"/sys/fs/cgroup")
    for path in ("/a/b", "a/b/", "0::/a/b", "/sys/fs/cgroup/a//b"):
        assert cgroups.path_in_tree(path) == b"/a/b"
    assert cgroups.path_in_tree("/sys/fs/cgroup") == cgroups.path_in_tree("/") == b"/"
    for path in ("", "/a/../b", "/*/../b", "/a" * 17):
        with pytest.raises(UsageError):
            cgroups.path_in_tree(path)


def test_a_thread_implies_its_process_only_when_it_is_alone():
    tid = threading.get_native_id()
    assert [task.id for task in Selectors(tid=(tid,)).resolve().processes] == [os.getpid()]
    assert Selectors(tid=(tid,), process=("x",)).resolve().processes == ()


def test_an_id_keeps_its_meaning_when_it_has_been_reused():
    ended = Task(os.getpid(), 1)
    earlier = Target(processes=(ended,), threads=(ended,))
    assert Selectors(pid=(ended.id,), thread=("a",)).resolve("t", earlier).processes == (ended,)
    assert Selectors(tid=(ended.id,)).resolve(earlier=earlier) == earlier
    assert Selectors(pid=(ended.id,)).resolve().processes != (ended,)
    with pytest.raises(TidprofError, match="no process"):
        Selectors(pid=(99999999,)).resolve("t", earlier)
