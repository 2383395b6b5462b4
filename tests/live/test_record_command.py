"""`record` as a user meets it: launching, ending, and failing."""

import json
import os
import pwd
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.consumers import pprof
from tests.consumers.browser import flame_graph
from tests.live.recording import assert_share, count, parse_folded, recording
from tests.live.running import TIDPROF, Running, let_run, run_tidprof
from tests.live.sampled_time import near
from tests.live.workloads import build

NOBODY = pwd.getpwnam("nobody")
UNDER_SUDO = os.environ | {"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}


@pytest.fixture
def busy():
    with Running(build("shapes.c"), "plain", 600) as workload:
        workload.await_line("ready")
        workload.send()
        yield workload


@pytest.fixture
def public_directory():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def assert_holds_all_of(recorded, seconds):
    assert recorded.summary["total"]["accounted_cpu_seconds"] >= seconds - 0.01
    assert recorded.summary["total"]["sampled_cpu_seconds"] >= near(seconds, recorded.rate).lowest
    assert_share(recorded.lines, lambda line: line.holds("_start", "main", "repeat"), 0.999)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_still_writes_the_whole_profile(busy, number):
    # Under nohup, the tests would pass on an ignored SIGHUP, which tidprof respects.
    with recording("-p", busy.pid, rate=1999, prefix=("env", "--default-signal=HUP")) as recorded:
        seconds = let_run(busy.pid, 1)
        recorded.tidprof.process.send_signal(number)

    assert_holds_all_of(recorded, seconds)
    assert busy.process.poll() is None


def test_a_target_that_crashes_still_has_its_whole_profile(busy):
    with recording("-p", busy.pid, rate=1999) as recorded:
        seconds = let_run(busy.pid, 1)
        busy.process.send_signal(signal.SIGSEGV)

    assert busy.finish() == -signal.SIGSEGV
    assert_holds_all_of(recorded, seconds)


def test_a_launched_command_and_its_children_but_not_the_launcher():
    script = f"echo | {build('shapes.c')} plain 1; exit 7"
    with recording("--", "sh", "-c", script, status=7) as recorded:
        pass

    assert {entry["process"] for entry in recorded.summary["threads"]} <= {
        *("sh", "shapes", "shape", "done")
    }
    assert_share(recorded.lines, lambda line: line.holds("_start", "plain", "leaf"), 0.99)
    assert recorded.summary["total"]["accounted_cpu_seconds"] == pytest.approx(1, abs=0.05)


def test_a_killed_command_gives_128_plus_the_signal():
    with recording("--", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV) as recorded:
        pass

    assert "wrote" in recorded.tidprof.stderr


def test_under_sudo_the_caller_runs_the_command_and_owns_the_files(public_directory):
    arguments = ["--summary", "summary.json", "--", "sh", "-c", "id -u; id -G; echo $HOME"]
    tidprof = run_tidprof("record", *arguments, env=UNDER_SUDO, cwd=public_directory)

    assert tidprof.status == 0
    assert tidprof.stdout.split()[:3] == [str(NOBODY.pw_uid), str(NOBODY.pw_gid), NOBODY.pw_dir]
    files = sorted(public_directory.iterdir())
    assert [file.suffix for file in files] == [".json", ".html"]
    assert {(file.stat().st_uid, file.stat().st_gid) for file in files} == {NOBODY[2:4]}


def test_stdout_holds_nothing_but_folded_stacks():
    script = f"echo | {build('shapes.c')} plain 0.5"
    tidprof = run_tidprof("record", "-o", "-", "--", "sh", "-c", script)

    assert count(parse_folded(tidprof.stdout), lambda line: "leaf" in line.frames) > 20
    assert "ready" in tidprof.stderr
    assert "Quality:" in tidprof.stderr


def test_real_consumers_read_odd_thread_names(tmp_path):
    names = ["a\"b';c", "</script><b>", r"l1\x0al2\xff" + "\\"]
    outputs = ["-o", tmp_path / "a.pprof", "-o", tmp_path / "a.html"]
    with Running(build("threads.c"), "odd_names", 0.5) as workload:
        workload.await_line("ready")
        with recording("-p", workload.pid, *outputs) as recorded:
            workload.send()

    assert {name.replace(";", ":") for name in names} <= {line.thread for line in recorded.lines}
    assert set(names) <= {entry["thread"] for entry in recorded.summary["threads"]}
    assert all(name in recorded.tidprof.stdout for name in names)
    assert "\x1b" not in recorded.tidprof.stdout + recorded.tidprof.stderr

    assert set(names) <= set(pprof.tags(tmp_path / "a.pprof")["thread"])
    in_steady = count(recorded.lines, lambda line: "steady" in line.frames)
    assert (
        pprof.top("-sample_index=samples", tmp_path / "a.pprof")["steady"].cumulative == in_steady
    )

    with flame_graph(tmp_path / "a.html") as page:
        assert page.search("steady") == pytest.approx(in_steady / count(recorded.lines), abs=0.01)
        assert all(name in " ".join(page.thread_choices()) for name in names)
        page.pick_thread("</script><b>")
        page.zoom("steady")
        assert page.width_share("steady") == pytest.approx(1, abs=0.001)
        assert "main" not in {frame.name for frame in page.frames()}


def test_a_full_disk_keeps_the_old_file_and_the_profile(busy, tmp_path):
    script = f"""
        mount -t tmpfs -o size=8k none {tmp_path} && cd {tmp_path} && echo old > a.html
        "$@"; status=$?; ls; cat a.html; exit $status
    """
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    with Running(*prefix, *TIDPROF, "record", "-p", busy.pid, "-d", 1, "-o", "a.html") as tidprof:
        assert tidprof.finish() == 1

    assert tidprof.stdout.endswith("\na.html\nold\n")
    kept = Path(tidprof.stderr.partition("the whole profile is kept in ")[2].split()[0])
    assert pprof.top("-sample_index=samples", kept)["leaf"].flat > 5
    kept.unlink()


def test_a_rescue_that_fails_says_so_and_leaves_no_file(busy, tmp_path):
    def allow_only_tiny_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    arguments = "record", "-p", busy.pid, "-d", 0.2, "-o", tmp_path / "out.html"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    run_tidprof(*arguments[:-1], "-")  # which fills the cache of compiled programs
    tidprof = run_tidprof(*arguments, env=environment, preexec_fn=allow_only_tiny_files)

    assert tidprof.status == 1
    assert "could not be kept in the temporary directory either" in tidprof.stderr
    assert not list(tmp_path.iterdir())


def unused_pid():
    return int(Path("/proc/sys/kernel/pid_max").read_text()) + 1


def hiding(directory):
    script = f'mount -t tmpfs none {directory} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


def without_kernel_function(name):
    """The kernel's own BTF, with one name spoilt."""
    btf, edit = "/sys/kernel/btf/vmlinux", f"s/^{name}$/_{name[1:]}/"
    script = f"""
        mount -t tmpfs none /mnt && LC_ALL=C sed -z '{edit}' {btf} >/mnt/btf &&
        mount --bind /mnt/btf {btf} && exec "$@"
    """
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


def test_the_files_of_a_process_that_may_not_be_read_are_not_called_deleted():
    spinning = "sh", "-c", "while :; do :; done"
    with Running(*spinning, user=NOBODY.pw_uid) as workload:
        prefix = "setpriv", "--bounding-set=-sys_ptrace"
        with recording("-p", workload.pid, prefix=prefix) as recorded:
            let_run(workload.pid, 0.2)
            recorded.tidprof.process.send_signal(signal.SIGINT)
    notes = " ".join(recorded.summary["notes"])

    assert "CAP_SYS_PTRACE" in notes
    assert "cannot be read (Permission denied)" in notes
    assert "deleted" not in notes


WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
WITHOUT_BCC = ["env", f"TIDPROF_BCC_PYTHON={sys.executable}"]
HOST_FAULTS = {
    "privileges": (WITHOUT_CAPABILITIES, "with sudo"),
    "bcc": (WITHOUT_BCC, "apt install python3-bpfcc"),
    "btf": (hiding("/sys/kernel/btf"), "CONFIG_DEBUG_INFO_BTF"),
    "feature": (without_kernel_function("bpf_task_pt_regs"), "(bpf_task_pt_regs). Boot Linux 5.15"),
    "proc": (["unshare", "--pid", "--fork"], "--mount-proc"),
}
FAULTS = {
    **{name: (prefix, [], 1, fix) for name, (prefix, fix) in HOST_FAULTS.items()},
    "rate": ([], ["-F", 10**6], 1, "or less"),
    "directory": ([], ["-o", "missing/a.html"], 1, "missing"),
    "read-only": ([], ["--summary", "/proc/a.json"], 1, "/proc/a.json"),
    "ending": ([], ["-o", "a.txt"], 2, ".folded"),
    "same file": ([], ["-o", "a.html", "--summary", "./a.html"], 2, "its own file"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_clear_message_before_anything_runs(fault, tmp_path):
    prefix, arguments, status, fix = FAULTS[fault]
    command = [*prefix, *TIDPROF, "record", *arguments, "--", "touch", "ran"]
    with Running(*command, cwd=tmp_path) as tidprof:
        assert tidprof.finish() == status

    (message,) = tidprof.stderr.splitlines()
    assert message.startswith("tidprof: error: ")
    assert fix in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["-p", unused_pid()], 1, "there is no process"),
        (["-t", unused_pid()], 1, "there is no thread"),
        (["--", "no-such-program"], 1, "cannot run 'no-such-program'"),
        (["-p", "abc"], 2, "not a whole number"),
        (["-p", 1, "-d", "nan"], 2, "not a number of seconds"),
        ([], 2, "nothing to profile"),
    ],
)
def test_a_bad_target(arguments, status, text, tmp_path):
    tidprof = run_tidprof("record", *arguments, cwd=tmp_path)

    assert (tidprof.status, text in tidprof.stderr) == (status, True), tidprof.stderr
    assert list(tmp_path.iterdir()) == []


def test_doctor_passes_here(busy):
    doctor = run_tidprof("doctor", "-p", busy.pid)

    assert doctor.status == 0
    assert "failed" not in doctor.stdout
    assert "only native code" in doctor.stdout


@pytest.mark.parametrize("fault", HOST_FAULTS)
def test_doctor_names_the_fix(fault):
    prefix, fix = HOST_FAULTS[fault]
    doctor = subprocess.run([*prefix, *TIDPROF, "doctor"], capture_output=True, text=True)

    (failure,) = (line for line in doctor.stdout.splitlines() if line.startswith("failed"))
    assert (doctor.returncode, fix in failure) == (1, True)


def test_progress_is_shown_on_a_terminal_only(busy, tmp_path):
    screen, terminal = os.openpty()
    arguments = ["record", "-p", busy.pid, "-d", 1, "--summary", "-", "-o", tmp_path / "a.folded"]
    shown = run_tidprof(*arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    piped = run_tidprof(*arguments)

    assert b" samples\r" in os.read(screen, 1 << 16)
    assert json.loads(shown.stdout)["total"]["samples"] > 0
    assert "\r" not in piped.stderr
    os.close(screen)
    os.close(terminal)
