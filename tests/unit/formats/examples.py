"""Profiles that the tests of every output share."""

from collections import Counter

from tidprof.profile.model import UNKNOWN_JIT, CodeKind, Frame, Module, Profile, Stack, Thread
from tidprof.profile.text import printable

PERIOD_NS = 10_000_000
START_NS = 1_700_000_000_123_456_789

APP = Module("app", "/opt/app/bin/app", "ab" * 20)
LIBC = Module("libc.so.6", "/usr/lib/libc.so.6", "cd" * 20)
KERNEL = Module("[kernel]")
JIT = Module("[jit]")

MAIN = Thread(100, 100, "app", "main")
WORKER = Thread(100, 101, "app", "worker")
IDLE = Thread(100, 102, "app", "idle")

HOSTILE_THREAD = Thread(7, 8, printable(b"a;b\"'"), printable(b'<i>;\n\xff"q"'))
HOSTILE_NAMES = [
    "</script><img src=x onerror=\"document.title='owned'\">",
    "<!--<script>",
    "[bold red]markup[/] :smile:",
    printable(b"semi;colon 'and' \"quotes\"\n\xfe\x1b[2J"),
    "std::vector<int, std::allocator<int> >::push_back(int const&)",
    "__proto__",
    "$data ${data} {data} \\1 \u51fd\u6570",
]


def native(name, address=0x1000, module=APP):
    return Frame(name, CodeKind.NATIVE, module, address)


def script(name, tier, line=0, kind=CodeKind.JIT):
    return Frame(name, kind, JIT, file="/srv/app.js", start_line=10, line=line, tier=tier)


def profile_of(*rows):
    """Each row is a thread, a `Stack` or the frames of a whole one, and a number of samples."""
    profile = Profile(START_NS, PERIOD_NS, duration_ns=2_000_000_000)
    for thread, stack, samples in rows:
        whole = stack if isinstance(stack, Stack) else Stack(tuple(stack))
        profile.add(thread, whole, samples * PERIOD_NS, samples)
    return profile


def mixed_profile():
    """100 samples, with every kind of code, tiers, recursion, a cut and unnamed frames."""
    main, run = native("main", 0x1100), native("run", 0x1200)
    interpreted = script("render", "ignition", 11, CodeKind.INTERPRETED)
    optimized = script("render", "turbofan", 12)
    syscall = [native("write", 0x2000, LIBC), Frame("vfs_write", CodeKind.KERNEL, KERNEL, 0x30)]
    unknown = Frame(UNKNOWN_JIT, CodeKind.JIT, JIT, named=False)
    stripped = Frame("[libc.so.6+0x2f00]", CodeKind.NATIVE, LIBC, 0x2F00, named=False)
    profile = profile_of(
        (MAIN, Stack((main, run, optimized), used_frame_pointer=True), 30),
        (MAIN, [main, run, interpreted], 10),
        (MAIN, [main, *syscall], 20),
        (WORKER, [native("work", 0x1300), native("hash", 0x1400)], 15),
        (WORKER, [native("work", 0x1300), native("hash", 0x1410)], 5),
        (WORKER, [native("work", 0x1300), native("work", 0x1310), *syscall], 10),
        (WORKER, Stack((unknown, stripped), cut="no_rule"), 10),
    )
    profile.accounted_ns = Counter({MAIN: 610_000_000, WORKER: 395_000_000, IDLE: 3_000_000})
    profile.lost = Counter(ring_full=2)
    profile.sources = {"symtab", "perf_map"}
    profile.problems = Counter(bad_perf_map_line=3)
    profile.notes = ["Run node with --perf-prof to name its code."]
    return profile


def hostile_profile():
    frames = [native(name, 0x100 * (index + 1)) for index, name in enumerate(HOSTILE_NAMES)]
    profile = profile_of((HOSTILE_THREAD, frames, 3), *((MAIN, [frame], 1) for frame in frames))
    profile.notes = [HOSTILE_NAMES[0]]
    return profile


def crowd_profile(size):
    """Threads that share the name "pool", with one sample each."""
    threads = [Thread(100, 1000 + index, "app", "pool") for index in range(size)]
    profile = profile_of(*((thread, [native("serve")], 1) for thread in threads))
    profile.accounted_ns = Counter(dict.fromkeys(threads, PERIOD_NS))
    return profile


def wait(name="[sleeping]"):
    return Frame(name, CodeKind.WAITING, KERNEL)


def waiting_profile(mode="wall"):
    """1.5 s asleep, 0.3 s in I/O, 0.1 s runnable and, in wall mode, 0.1 s on a CPU."""
    main, schedule = native("main"), Frame("schedule", CodeKind.KERNEL, KERNEL)
    asleep = [main, native("take_job"), native("pthread_cond_wait", module=LIBC), schedule, wait()]
    in_io = [main, native("save"), native("fsync", module=LIBC), schedule]
    profile = profile_of(
        (MAIN, [*in_io, wait("[uninterruptible]")], 30),
        (MAIN, [main, native("hash"), wait("[waiting for CPU]")], 10),
        *([(MAIN, [main, native("hash")], 10)] if mode == "wall" else []),
    )
    profile.add(WORKER, Stack(tuple(asleep)), 1_500_000_000)
    profile.mode = mode
    profile.accounted_ns = Counter({MAIN: 100_000_000})
    return profile
