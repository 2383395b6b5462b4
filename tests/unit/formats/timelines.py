"""Profiles with sample times, for the outputs that show them."""

from tests.unit.formats.examples import (
    KERNEL,
    LIBC,
    MAIN,
    PERIOD_NS,
    WORKER,
    native,
    profile_of,
    script,
)
from tidprof.profile.model import CodeKind, Frame, Module, Stack, Tick

MS = 10**6


def add_run(profile, thread, frames, from_ms, to_ms):
    stack = Stack(tuple(frames))
    for offset_ns in range(from_ms * MS, to_ms * MS, PERIOD_NS):
        profile.add(thread, stack, PERIOD_NS)
        profile.timeline.append(Tick(offset_ns, PERIOD_NS, thread, stack))


def add_wait(profile, thread, frames, kind, from_ms, to_ms):
    blocked = native("syscall", module=LIBC), Frame("schedule", CodeKind.KERNEL, KERNEL)
    stack = Stack((*frames, *blocked, Frame(kind, CodeKind.WAITING, Module(""))))
    profile.add(thread, stack, (to_ms - from_ms) * MS)
    profile.timeline.append(Tick(from_ms * MS, (to_ms - from_ms) * MS, thread, stack))


def phased_profile():
    """In 2 s, main parses, pauses, then renders in two tiers; the worker hashes for a while."""
    profile, main = profile_of(), native("main")
    add_run(profile, MAIN, [main, native("parse")], 0, 800)
    add_run(profile, MAIN, [main, script("render", "baseline")], 1200, 1400)
    add_run(profile, MAIN, [main, script("render", "turbofan")], 1400, 2000)
    add_run(profile, WORKER, [native("work"), native("hash")], 1500, 1900)
    profile.timeline.reverse()
    return profile


def wall_profile():
    """In 2 s, main computes and then writes to a slow disk; the worker sleeps throughout."""
    profile, main = profile_of(), native("main")
    profile.mode = "wall"
    add_run(profile, MAIN, [main, native("compute")], 0, 500)
    add_wait(profile, MAIN, [main, native("save")], "[uninterruptible]", 500, 1700)
    add_wait(profile, MAIN, [main, native("save")], "[waiting for CPU]", 1700, 2000)
    add_wait(profile, WORKER, [native("work")], "[sleeping]", 0, 2000)
    return profile
