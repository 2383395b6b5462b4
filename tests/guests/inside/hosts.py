"""What may befall a host. These change the whole machine, so only a guest runs them."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from tests.bench import usage
from tests.guests.inside.machine import (
    RATE,
    SAMPLES,
    assert_samples_go_on,
    busy,
    load_modules,
    run,
)
from tests.guests.inside.programs import LIVES
from tests.live.recording import assert_share, count, recording
from tests.live.running import TIDPROF, Running, cpu_seconds, let_run, run_tidprof
from tests.live.service.serving import serving
from tests.live.workloads import build

CPU = "tidprof_thread_cpu_seconds_total"
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")


@pytest.fixture(scope="module", autouse=True)
def _modules():
    load_modules()


def problems(served, kind):
    return served.scrape().total("tidprof_problems_total", kind=kind)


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


def test_an_agent_that_may_lock_no_more_memory():
    limit = Path("/proc/sys/kernel/perf_event_mlock_kb")
    usual = limit.read_text()
    prefix = "prlimit", "--memlock=0", "setpriv", "--bounding-set=-ipc_lock"
    with busy() as workload:
        arguments = "-p", workload.pid, "-d", 3, "--no-source"
        limit.write_text("140")
        with recording(*arguments, rate=RATE, prefix=prefix) as recorded:
            pass
        limit.write_text("4")
        with Running(*prefix, *TIDPROF, "record", *arguments) as refused:
            assert refused.finish() == 1
    limit.write_text(usual)

    assert_share(recorded.lines, lambda line: not line.cut, 0.99, minimum_samples=RATE)
    assert "may lock no more memory" in refused.stderr
    assert "paranoid" not in refused.stderr


def test_lockdown_is_named():
    """It cannot be undone, so this comes last."""
    Path("/sys/kernel/security/lockdown").write_text("confidentiality")
    refused = run_tidprof("record", "--", "true")

    assert refused.status == 1
    assert "lockdown 'confidentiality'" in refused.stderr
