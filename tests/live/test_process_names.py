"""Processes by their executables' whole names, and what tells namesakes apart."""

import gzip
import signal

import pytest

from tests.live.recording import count, recording
from tests.live.running import run_tidprof
from tests.live.sampled_time import about
from tests.live.service.workers import Worker, unique_name
from tests.live.workloads import WORKLOADS
from tidprof.formats.pprof import writer as pprof

# The compiler takes about half a second to work this out.
SLOW_SOURCE = """
constexpr long sum(long count) { long total = 0; while (count--) total += count % 7; return total; }
static_assert(sum(200000) + sum(200001) + sum(200002));
"""


@pytest.mark.parametrize("pattern", ["{}-orders", "{}*-orders"])
def test_executables_that_share_their_first_15_bytes(pattern):
    stem = unique_name().ljust(16, "z")
    with (
        Worker(f"{stem}-orders") as present,
        Worker(f"{stem}-payments") as bystander,
        recording("--process", pattern.format(stem)) as recorded,
    ):
        listing = run_tidprof("threads", "--process", pattern.format(stem), "-d", 0.01)
        present.do("first 0.3")
        bystander.do("second 0.1")
        with Worker(f"{stem}-orders") as future, Worker(f"{stem}-payments") as future_bystander:
            future.do("first 0.3")
            future_bystander.do("second 0.1")
        recorded.tidprof.process.send_signal(signal.SIGINT)

    assert {entry["pid"] for entry in recorded.summary["threads"]} == {present.pid, future.pid}
    assert count(recorded.lines) in about(0.6, recorded.rate)
    assert recorded.summary["total"]["accounted_cpu_seconds"] == pytest.approx(0.6, rel=0.03)
    assert [int(line.split()[0]) for line in listing.stdout.splitlines()[1:]] == [present.pid]
    assert f"{stem}-orders" in recorded.tidprof.stdout
    assert "ambiguous" not in recorded.tidprof.stderr


def test_a_process_that_has_renamed_itself_is_found_by_its_executable():
    name = unique_name()
    with Worker(name) as worker:
        worker.do("name elsewhere")
        with recording("--process", name) as recorded:
            worker.do("first 0.3")
            recorded.tidprof.process.send_signal(signal.SIGINT)

    assert count(recorded.of_process("elsewhere")) in about(0.3, recorded.rate)


def test_a_pattern_is_cut_for_a_name_that_only_the_kernel_has_and_that_is_said():
    name = unique_name().ljust(15, "z")
    with Worker() as worker:
        worker.do(f"name {name}")
        with recording("--process", f"{name}-a", "--thread", f"{name}-b") as recorded:
            worker.do("first 0.3")
            recorded.tidprof.process.send_signal(signal.SIGINT)

    assert count(recorded.lines) in about(0.3, recorded.rate)
    assert f"'{name}-a' is ambiguous: it matches every process" in recorded.tidprof.stderr
    assert f"'{name}-b' is ambiguous: it matches every thread" in recorded.tidprof.stderr


def test_a_parallel_build_shows_which_file_was_slow_and_no_secret(tmp_path):
    (tmp_path / "slow.cpp").write_text(SLOW_SOURCE)
    (tmp_path / "quick.cpp").write_text("#include <vector>\n")
    (tmp_path / "Makefile").write_text("all: slow.o quick.o\nCXXFLAGS = -DTOKEN=hunter2.c\n")
    with recording("--", "make", "-j2", cwd=tmp_path) as recorded:
        pass

    busiest = recorded.summary["threads"][0]
    assert (busiest["process"], busiest["subject"]) == ("cc1plus", "slow.cpp")
    assert "cc1plus slow.cpp" in recorded.tidprof.stdout
    assert b"hunter2" not in gzip.decompress(pprof.render(recorded.profile))


def test_a_subject_is_not_taken_from_the_program_that_came_next():
    script = f"i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; exec /usr/bin/python3 {WORKLOADS}"
    with recording("--", "sh", "-c", f"{script}/python/named.py steady 0.1", rate=1999) as recorded:
        recorded.tidprof.send()

    subjects = {(t["process"], t["subject"]) for t in recorded.summary["threads"]}
    assert subjects == {("sh", ""), ("python3", "named.py")}
