"""What may befall a host. These change the whole machine, so only a guest runs them."""

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.bench import usage
from tests.guests.inside.layout import HOSTNAME, MODULES
from tests.guests.inside.programs import LIVES, SHAPES
from tests.live.plugins import PluginHost, is_named, library
from tests.live.recording import assert_share, count, recording
from tests.live.running import Running, cpu_seconds, let_run
from tests.live.service.serving import serving
from tests.live.workloads import build

assert socket.gethostname() == HOSTNAME, "'make test-guests' runs this in a guest"

RATE = 99
SAMPLES, CPU = "tidprof_samples_total", "tidprof_thread_cpu_seconds_total"
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


def load_module(name):
    """The 6.12 kernels have fuse built in, and so no file for it."""
    for module in MODULES.glob(f"{name}.ko"):
        image = module.read_bytes()
        failed = ctypes.CDLL(None, use_errno=True).init_module(image, len(image), b"")
        assert not failed, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def busy(*shape):
    name, *depth = shape or ["plain"]
    with Running(build(*SHAPES["x86_64"]), name, 3600, *depth) as workload:
        workload.await_line("ready")
        workload.send()
        yield workload


def problems(served, kind):
    return served.scrape().total("tidprof_problems_total", kind=kind)


def assert_samples_go_on(served):
    before = served.scrape().total(SAMPLES)
    served.scrape_until(lambda scrape: scrape.total(SAMPLES) > before + RATE)
    assert served.get("/healthz").status == 200


def test_a_library_on_a_hung_mount(tmp_path):
    load_module("fuse")
    real, mounted = tmp_path / "real", tmp_path / "mounted"
    real.mkdir(), mounted.mkdir()
    for name in ("one", "two"):
        shutil.copy(library(name), real / name)
    with (
        Running("bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", real, mounted) as daemon,
        PluginHost() as answered,
        PluginHost() as hung,
    ):
        while not os.path.ismount(mounted):
            time.sleep(0.1)
        with serving("-p", answered.pid, "-F", RATE) as served:
            answered.start("one", 3_600_000, mounted / "one")
            served.scrape_until(lambda scrape: scrape.total(SAMPLES) > 3 * RATE)
            served.get("/debug/pprof/profile?seconds=1")
            assert_share([x for x in served.folded("last=5m") if x.thread == "one"], is_named, 0.97)
        answered.process.kill()
        hung.start("two", 3_600_000, mounted / "two")
        let_run(hung.pid, 1)
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            with serving("-p", hung.pid, "-F", RATE) as served:
                served.scrape_until(lambda s: s.total("tidprof_problems_total") > 0)
                assert_samples_go_on(served)
                lines = served.folded("last=5m")
        finally:
            daemon.process.send_signal(signal.SIGCONT)

    assert "two cannot be read (its mount does not answer)" in served.tidprof.stderr
    assert_share(lines, lambda line: line.cut and line.user_frames[0].startswith("[two+"), 1, RATE)


def test_a_cpu_that_comes_and_goes():
    SECOND_CPU.write_text("0")
    with (
        busy() as workload,
        serving("-p", workload.pid, "-F", 19) as served,
        recording("-p", workload.pid, "--no-source", rate=RATE) as recorded,
    ):
        for _ in range(2):
            SECOND_CPU.write_text("0")
            SECOND_CPU.write_text("1")
            os.sched_setaffinity(workload.pid, {1})
            time.sleep(8)  # in which the agent looks at least once
        start, before = time.time_ns(), cpu_seconds(workload.pid)
        let_run(workload.pid, 3)
        end, used = time.time_ns(), cpu_seconds(workload.pid) - before
        recorded.tidprof.process.send_signal(signal.SIGINT)
        # A service cannot open timers any more.
        assert problems(served, "cpu_not_covered") > 0

    ticks = [recorded.profile.start_ns + tick.offset_ns for tick in recorded.profile.timeline]
    assert sum(start <= tick < end for tick in ticks) / RATE == pytest.approx(used, rel=0.15)
    assert recorded.summary["problems"]["cpu_not_covered"] == 2
    assert "CPU 1 came online, and is not sampled" in served.tidprof.stderr


def test_a_stopped_agent_a_full_disk_and_a_stepped_clock(tmp_path):
    (state := tmp_path / "state").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1m", "none", state)
    config = tmp_path / "tidprof.toml"
    config.write_text(f'[history]\ndirectory = "{state}"\nresolution = "2s"\n')
    # Each sample of this depth takes 7 kB, so the ring is full in twelve seconds.
    with (
        busy("recursion", 300) as workload,
        serving("--config", config, "-p", workload.pid, "-F", RATE) as served,
    ):
        assert_samples_go_on(served)
        os.kill(served.pid, signal.SIGSTOP)
        time.sleep(30)
        os.kill(served.pid, signal.SIGCONT)
        served.scrape_until(lambda scrape: scrape.total("tidprof_samples_lost_total") > RATE)

        with contextlib.suppress(OSError):
            (state / "filler").write_bytes(bytes(2 << 20))
        served.scrape_until(
            lambda s: s.total("tidprof_problems_total", kind="history_write_failed")
        )
        (state / "filler").unlink()

        for step in (86400, -2 * 86400, 86400):
            time.clock_settime(time.CLOCK_REALTIME, time.time() + step)
            time.sleep(6)
            lines = served.folded("last=4s")
            assert_share(lines, lambda line: not line.cut, 0.999, minimum_samples=RATE // 2)
            assert count(lines) < 9 * RATE

        workload.process.send_signal(signal.SIGSTOP)
        served.get("/debug/pprof/profile?seconds=1")
        scrape = served.scrape()
        sampled = (scrape.total(SAMPLES) + scrape.total("tidprof_samples_lost_total")) / RATE
        assert sampled == pytest.approx(scrape.total(CPU), rel=0.1)


def test_every_process_through_a_fork_storm():
    program = build(*LIVES)
    storm = f"while :; do {program} work 1; (:); (:); done"
    with contextlib.ExitStack() as stack:
        served = stack.enter_context(serving("--process", "*", "-F", 19))
        crowd = (
            f"for i in $(seq 200); do ({program} work 20; read x) <&3 & done 3<&0; echo ready; wait"
        )
        stack.enter_context(Running("sh", "-c", crowd)).await_line("ready")
        stack.enter_context(Running("sh", "-c", storm))
        sizes = []
        for _ in range(4):
            time.sleep(10)
            sizes.append((usage.megabytes(served.pid), len(os.listdir(f"/proc/{served.pid}/fd"))))
        assert served.scrape().total("tidprof_target_processes") > 200
        assert_samples_go_on(served)
        lines = served.folded("last=5m")

    print(sizes)
    (_, (early_megabytes, early_files), _, (megabytes, files)) = sizes
    assert megabytes < min(early_megabytes + 15, 200)
    assert files < early_files + 200
    in_kernel_threads = [line for line in lines if "kthread_[k]" in line.frames]
    assert in_kernel_threads
    assert all(not line.cut and not line.user_frames for line in in_kernel_threads)
