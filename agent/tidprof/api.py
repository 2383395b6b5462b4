"""Recording, loading and saving from Python. `tidprof` itself offers these names."""

import contextlib
import dataclasses
import math
import os
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tidprof.errors import UsageError
from tidprof.files import loading
from tidprof.files.destination import Destination
from tidprof.files.endings import renderer_for
from tidprof.formats.folded.reader import PREFIXES, Hints
from tidprof.profile.merging import merged
from tidprof.profile.model import Profile
from tidprof.profile.quality import MODE_TITLES

# How soon a set `stop` is noticed.
_STOP_INTERVAL_SECONDS = 0.1

Value = TypeVar("Value", int, str)


def record(
    pid: int | Iterable[int] = (),
    *,
    tid: int | Iterable[int] = (),
    process: str | Iterable[str] = (),
    unit: str | Iterable[str] = (),
    cgroup: str | Iterable[str] = (),
    container: str | Iterable[str] = (),
    pod: str | Iterable[str] = (),
    children: bool = False,
    thread: str | Iterable[str] = (),
    exclude_thread: str | Iterable[str] = (),
    duration: float | None = None,
    frequency: int = 99,
    cpus: int | Iterable[int] | None = None,
    mode: str = "cpu",
    started: threading.Event | None = None,
    stop: threading.Event | None = None,
) -> Profile:
    """Profile running processes until `duration` seconds are up, `stop` is set, or they end.

    The arguments are named after the options of ``tidprof record``. `started` is set once
    sampling has begun. Any thread may call this; it needs the same privileges as the command.
    """
    from tidprof.pipeline.recording import Recording
    from tidprof.pipeline.startup import open_pipeline
    from tidprof.targets.selectors import Selectors

    selectors = Selectors(
        pid=_several("pid", pid, int),
        tid=_several("tid", tid, int),
        process=_several("process", process, str),
        unit=_several("unit", unit, str),
        cgroup=_several("cgroup", cgroup, str),
        container=_several("container", container, str),
        pod=_several("pod", pod, str),
        children=children,
        thread=_several("thread", thread, str),
        exclude_thread=_several("exclude_thread", exclude_thread, str),
    )
    if not selectors.chooses_processes:
        raise UsageError(
            "there is nothing to profile. Give pid, tid, process, unit, cgroup, container or pod."
        )
    if duration is not None and not duration > 0:
        raise UsageError(f"duration is {duration!r}. Give a number of seconds above 0.")
    _check_frequency(frequency)
    _check_choice("mode", mode, MODE_TITLES)
    target = dataclasses.replace(selectors.resolve(), mode=mode)
    sampled = None if cpus is None else frozenset(_several("cpus", cpus, int))
    with _environment_kept("OPENBLAS_NUM_THREADS"):
        pipeline = open_pipeline(frequency, mode, target, sampled)
    with contextlib.closing(pipeline):
        recording = Recording(pipeline, target)
        if started:
            started.set()
        while not ((stop and stop.is_set()) or recording.target_has_ended()):
            if (left := (duration or math.inf) - recording.seconds) <= 0:
                break
            recording.collect(min(left, _STOP_INTERVAL_SECONDS) if stop else left)
        return recording.finish()


def load(
    path: str | os.PathLike[str],
    *more_paths: str | os.PathLike[str],
    frequency: int | None = None,
    mode: str | None = None,
    folded_prefix: str | None = None,
) -> Profile:
    """Read a pprof or folded file, or the sum of several. The options are those of ``report``."""
    if frequency is not None:
        _check_frequency(frequency)
    if mode is not None:
        _check_choice("mode", mode, MODE_TITLES)
    if folded_prefix is not None:
        _check_choice("folded_prefix", folded_prefix, PREFIXES)
    paths = [os.fspath(each) for each in (path, *more_paths)]
    return merged(loading.load_all(paths, Hints(frequency, mode, folded_prefix)))


def save(profile: Profile, path: str | os.PathLike[str]) -> None:
    """Write the format that the file's ending names, whole or not at all."""
    render = renderer_for(os.fspath(path))
    Destination(os.fspath(path), owner=None).write(render(profile))


def _several(name: str, given: Value | Iterable[Value], kind: type[Value]) -> tuple[Value, ...]:
    values = (given,) if isinstance(given, int | str) else tuple(given)
    for value in values:
        if not isinstance(value, kind):
            raise TypeError(f"{name} takes {kind.__name__}, not {type(value).__name__}")
    return values


def _check_frequency(frequency: int) -> None:
    if not (isinstance(frequency, int) and 0 < frequency <= 10**9):
        raise UsageError(f"frequency is {frequency!r}. Give a whole number of hertz, like 99.")


def _check_choice(name: str, given: str, choices: Iterable[str]) -> None:
    if given not in choices:
        raise UsageError(f"{name} is {given!r}. Give one of {', '.join(map(repr, choices))}.")


@contextlib.contextmanager
def _environment_kept(name: str) -> Iterator[None]:
    """What the pipeline sets for itself must not reach the processes that the caller starts."""
    value = os.environ.get(name)
    try:
        yield
    finally:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
