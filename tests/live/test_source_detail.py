"""`record` on programs that have debug information."""

import os
import shutil
from pathlib import Path

from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running, run_tidprof
from tests.live.workloads import build
from tests.unit.debuginfo.debug_server import debug_server, sending
from tests.unit.debuginfo.detailed import addr2line, split_off_debug_file
from tests.unit.elf.programs import parse

SECONDS = 1


def assert_inlined_chain(recorded):
    assert_share(
        recorded.lines, lambda line: line.holds("main", "work", "blend_[i]", "stir_[i]"), 0.72
    )
    assert count(recorded.lines, lambda line: line.holds("main", "work", "stir"))


def test_each_sampled_address_agrees_with_addr2line():
    program = build("inlined.c", "-gdwarf-4")
    recorded = record_workload([program, SECONDS])
    assert_inlined_chain(recorded)
    assert "dwarf" in recorded.summary["sources"]
    chains = {}
    for _, stack in recorded.profile.stacks:
        for frame in stack.frames:
            if frame.module.name == "inlined" and frame.file:
                if not frame.inlined:
                    chain = chains[frame.address] = []
                chain.append((frame.function, Path(frame.file).name, frame.line))
    assert len(chains) >= 4
    assert list(chains.values()) == addr2line(program, list(chains))


def test_no_source_leaves_the_frames_alone():
    recorded = record_workload([build("inlined.c", "-gdwarf-4"), SECONDS], "--no-source")
    assert_share(recorded.lines, lambda line: line.holds("main", "work"), 0.97)
    frames = {frame for _, stack in recorded.profile.stacks for frame in stack.frames}
    assert not any(frame.inlined or frame.file for frame in frames)


def test_a_deleted_program_in_a_mount_namespace_that_has_gone(tmp_path):
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1" && exec "$1/inlined" "$3"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", tmp_path]
    with Running(*command, build("inlined.c", "-gdwarf-5"), SECONDS) as workload:
        workload.await_line("ready")
        os.unlink(f"/proc/{workload.pid}/root{tmp_path}/inlined")
        with recording("-p", workload.pid) as recorded:
            workload.send()
            assert workload.finish() == 0
    assert_inlined_chain(recorded)


def test_debuginfod_is_asked_only_with_its_flag(tmp_path, monkeypatch):
    program = Path(shutil.copy(build("inlined.c", "-gdwarf-5"), tmp_path))
    split_off_debug_file(program, tmp_path / "served")
    replies = {parse(program).build_id: sending((tmp_path / "served").read_bytes())}
    with debug_server(replies) as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
        monkeypatch.setenv("no_proxy", "*")
        without = record_workload([program, SECONDS])
        assert server.asked == []
        recorded = record_workload([program, SECONDS], "--debuginfod")
    assert not count(without.lines, lambda line: line.holds("work"))
    assert "have no names" in without.tidprof.stderr
    assert_inlined_chain(recorded)
    assert "have no names" not in recorded.tidprof.stderr


def test_debuginfod_without_servers_is_refused_before_recording(tmp_path, monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    tidprof = run_tidprof("record", "--debuginfod", "--", "touch", "ran", cwd=tmp_path)
    assert tidprof.status == 2
    assert "DEBUGINFOD_URLS" in tidprof.stderr
    assert not (tmp_path / "ran").exists()
