"""Names come from the file that was mapped when the sample was taken, whatever came after."""

import os
import shutil
import signal

import pytest

from tests.live.plugins import PluginHost, assert_never_misnamed, is_named, library
from tests.live.recording import assert_share, count, record_workload, recording
from tests.live.running import Running
from tests.live.workloads import build

NAMES = ("one", "two")


def program(name, *flags):
    return build("lives.c", f"-DWORK={name}_work", *flags)


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ids", "none"])
def test_two_builds_at_one_path_and_then_neither(tmp_path, flags):
    path = tmp_path / "server"
    with Running(shutil.copy(program("one", *flags), path), "wait", 700) as one:
        one.await_line("ready")
        path.unlink()
        with Running(shutil.copy(program("two", *flags), path), "wait", 700) as two:
            two.await_line("ready")
            path.unlink()
            with recording("-p", f"{one.pid},{two.pid}") as recorded:
                for workload in (one, two):
                    workload.send()
                    workload.await_json()
                recorded.tidprof.process.send_signal(signal.SIGINT)

    assert_share(recorded.lines, lambda line: not line.cut, 0.999)
    for workload, name in ((one, "one_work"), (two, "two_work")):
        stacks = [stack for thread, stack in recorded.profile.stacks if thread.pid == workload.pid]
        functions = {frame.function for stack in stacks for frame in stack.frames}
        assert functions & {"one_work", "two_work"} == {name}


def test_a_program_run_from_a_memfd():
    with open(os.memfd_create("program"), "wb") as file:
        file.write(program("one").read_bytes())
        readable = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
    command = [f"/proc/self/fd/{readable}", "orphan", 700, "late"]
    recorded = record_workload(command, pass_fds=[readable])
    os.close(readable)

    assert_share(recorded.lines, lambda x: not x.cut and x.holds("survive", "one_work"), 0.99)


@pytest.mark.parametrize("milliseconds", [20, 300])
def test_libraries_that_take_turns_at_one_address(milliseconds):
    with PluginHost() as host, recording("-p", host.pid) as recorded:
        turns = NAMES * (600 // milliseconds)
        addresses = {host.run(name, milliseconds, library(name)) for name in turns}
        host.end()

    assert len(addresses) == 1
    assert_never_misnamed(recorded.lines, NAMES)
    for name in NAMES:
        assert_share(recorded.of_thread(name), is_named, 0.995)


def replace_by_renaming(source, path):
    os.rename(shutil.copy(source, f"{path}.new"), path)


# Copying over a file keeps its inode, so only its contents tell the builds apart.
@pytest.mark.parametrize("replace", [replace_by_renaming, shutil.copy])
def test_a_library_that_is_rebuilt_and_loaded_again(tmp_path, replace):
    path = tmp_path / "plugin.so"
    with PluginHost() as host, recording("-p", host.pid) as recorded:
        for name in NAMES * 2:
            replace(library(name), path)
            host.run(name, 1000, path)
        host.end()

    assert_never_misnamed(recorded.lines, NAMES)
    for name in NAMES:
        # What the agent has not looked at when a file is overwritten cannot be named any more.
        assert_share(recorded.of_thread(name), is_named, 0.6 if replace is shutil.copy else 0.99)


@pytest.mark.parametrize("replace", [replace_by_renaming, shutil.copy])
def test_a_library_that_was_replaced_before_the_agent_saw_it_has_no_names(tmp_path, replace):
    path = tmp_path / "plugin.so"
    with PluginHost() as host, recording("-p", host.pid) as recorded:
        recorded.tidprof.process.send_signal(signal.SIGSTOP)
        replace(library("one"), path)
        host.run("one", 300, path)
        replace(library("two"), path)
        host.start("two", 1000, path)
        recorded.tidprof.process.send_signal(signal.SIGCONT)
        host.end()

    assert_never_misnamed(recorded.lines, NAMES)
    assert_share(recorded.of_thread("two"), is_named, 0.99)
    assert [note for note in recorded.summary["notes"] if "plugin.so cannot be read" in note]


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ids", "none"])
def test_brief_builds_that_take_turns_at_one_path_never_swap_names(tmp_path, flags):
    """A new file gets the inode of the one just deleted, and `cp -a` gives it an older time."""
    one, two = (program(name, *flags) for name in NAMES)
    script = f"""
        for copy in cp 'cp -a'; do for remove in rm :; do for lap in 1 2 3 4 5 6 7 8; do
            $remove -f run; $copy {one} run; ./one work 15
            $remove -f run; $copy {two} run; ./two work 15
        done; done; done
    """
    for name in NAMES:
        (tmp_path / name).symlink_to("run")
    with recording("--", "sh", "-c", script, rate=1999, cwd=tmp_path) as recorded:
        pass

    assert_never_misnamed(recorded.lines, NAMES)
    assert all(count(recorded.of_process(name)) > 500 for name in NAMES)


def test_a_library_that_is_written_over_and_loaded_again_within_milliseconds(tmp_path):
    path = tmp_path / "plugin.so"
    with PluginHost() as host, recording("-p", host.pid, rate=1999) as recorded:
        for name in NAMES * 50:
            shutil.copy2(library(name), path)
            host.run(name, 8, path)
        host.end()

    assert_never_misnamed(recorded.lines, NAMES)
    assert all(count(recorded.of_thread(name)) > 400 for name in NAMES)
