"""What tidprof says of programs that it cannot show whole."""

import subprocess
import time

import pytest

from tests.live.recording import recording
from tests.live.running import Running, let_run, run_tidprof
from tests.live.tools import needing, tool
from tests.live.workloads import WORKLOADS

JSON = WORKLOADS / "node/json.js"
COMMANDS = {
    "Perl": lambda: ["perl", "-e", "1 while 1"],
    "Bun": lambda: [tool("bun", "../@oven/bun-linux-x64/bin/bun"), JSON, 60],
    "Deno": lambda: [tool("deno", "../@deno/linux-x64-glibc/deno"), "run", "-A", JSON, 60],
}


@pytest.mark.parametrize("name", ["Perl", needing("bun", "Bun"), needing("deno", "Deno")])
def test_a_runtime_that_is_not_read_is_called_by_its_name(name):
    with Running(*COMMANDS[name]()) as workload:
        let_run(workload.pid, 0.2)
        doctor = run_tidprof("doctor", "-p", workload.pid).stdout
        with recording("-p", workload.pid, "-t", workload.pid, "-d", 0.5) as recorded:
            pass
    total, notes = recorded.summary["total"], " ".join(recorded.summary["notes"])

    assert name in doctor.partition("runtime")[2].splitlines()[0]
    assert name in notes
    assert name != "Deno" or "--v8-flags=--perf-basic-prof," in doctor
    assert "node" not in notes + doctor.replace("node_modules", "")
    assert total["language_missing_seconds"] > 0.5 * total["sampled_cpu_seconds"]


@pytest.mark.needs("jdk-11")
def test_jdk_11_is_not_told_of_a_command_that_it_lacks(tmp_path):
    source = "class Spin { public static void main(String[] a) { for (int i = 0; ; i++); } }"
    (tmp_path / "Spin.java").write_text(source)
    subprocess.run([tool("jdk-11", "javac"), "Spin.java"], cwd=tmp_path, check=True)
    with Running(tool("jdk-11", "java"), "-cp", tmp_path, "Spin") as java:
        time.sleep(0.5)
        with recording("-p", java.pid, "-d", 0.5, "--no-runtimes") as recorded:
            pass
    notes = " ".join(recorded.summary["notes"])

    assert "PreserveFramePointer" in notes
    assert "Compiler.perfmap" not in notes


def test_a_master_whose_children_do_the_work():
    script = "timeout 30 sh -c 'echo $$; while kill -0 $0; do :; done' $$ & wait"
    with Running("sh", "-c", script) as master:
        let_run(int(master.await_line()), 0.1)
        doctor = run_tidprof("doctor", "-p", master.pid).stdout
        with recording("-p", master.pid, "-d", 0.2) as recorded:
            pass

    assert "--children" in doctor
    assert ["--children" in note for note in recorded.summary["notes"]] == [True]
