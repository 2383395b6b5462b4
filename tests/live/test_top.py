"""`top`, in tmux and into a pipe."""

import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.live.recording import count, parse_folded
from tests.live.running import PATIENCE_SECONDS, TIDPROF, Running, run_tidprof
from tests.live.workloads import build

PROMPT = "shell>"
ODD_NAME = r"[red]\x1b[2J:x:"


class Screen:
    """A shell in a tmux server of its own."""

    def __init__(self, directory):
        self.directory = directory
        shell = f"PS1='{PROMPT}' HISTFILE= exec bash --norc"
        self.tmux("-f", os.devnull, "new-session", "-d", "-x", 90, "-y", 24, "-c", directory, shell)
        self.shows(PROMPT)

    def tmux(self, *words):
        command = ["tmux", "-u", "-S", self.directory / "socket", *map(str, words)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def state(self, form):
        return self.tmux("display-message", "-p", form).strip()

    def shows(self, pattern, without="(?!)"):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            text = self.text()
            if (found := re.search(pattern, text, re.M)) and not re.search(without, text, re.M):
                return found
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{text}"
            time.sleep(0.05)

    def start_top(self, workload):
        command = [*TIDPROF, "top", "-p", str(workload.pid), "-F", "499", "-i", "0.3", "-w", "3"]
        self.press(f"stty -g > before; clear; {shlex.join(command)}", "Enter")
        self.shows(r"\bshared_leaf$")
        shell = self.state("#{pane_pid}")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def assert_restored(self):
        self.shows(f"^{PROMPT}$")
        self.press("echo status $?; stty -g > after; echo done", "Enter")
        self.shows("^done$")
        assert (self.directory / "after").read_text() == (self.directory / "before").read_text()
        assert self.state("#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1"
        assert "Traceback" not in self.text()


@pytest.fixture
def workload():
    with Running(build("watched.c")) as running:
        running.await_line("ready")
        yield running


@pytest.fixture
def screen():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as directory:
        screen = Screen(Path(directory))
        yield screen
        screen.tmux("kill-server")


def test_choosing_a_thread_and_following_callers(screen, workload):
    screen.start_top(workload)
    screen.shows(re.escape(ODD_NAME))
    screen.shows(r"\blight_work$")
    screen.press("/", "BUSY", "Enter", "Down")
    screen.shows(r"^Functions of busy \(tid \d+\)", without="light")
    screen.press("Enter", "Enter")
    screen.shows(r"^Callers of shared_leaf in busy.*\n.*\n>.* major_caller\n.* minor_caller$")
    screen.press("Enter")
    screen.shows(r"^Callers of shared_leaf < major_caller .*\n.*\n>.* busy\n\n")
    screen.press("Left", "Left", "s")
    screen.shows(r"^Functions of.*\n.*TOTAL\*.*\n(.*% +100.0% .*\n){3}")
    screen.press("/", "minor", "Enter")
    screen.shows(r"/minor\n.* minor_caller\n\n")
    screen.press("q")
    screen.assert_restored()
    screen.shows("^status 0$")


def test_a_pause_holds_the_figures_and_they_can_be_saved(screen, workload):
    screen.start_top(workload)
    screen.press("/", "busy", "Enter", "p")
    screen.shows("PAUSED")
    held = screen.text()
    time.sleep(1.5)
    assert screen.text() == held
    screen.press("w", "before", "Enter")
    screen.shows("not saved: cannot tell the format")
    screen.press(".folded", "Enter")
    screen.shows("wrote before.folded")
    lines = parse_folded((screen.directory / "before.folded").read_text())
    assert {line.thread for line in lines} == {"busy"}
    share = count(lines, lambda line: line.holds("major_caller")) / count(lines)
    assert f"{share:.1%}" == re.search(r"(\S+%) +watched +major_caller", held)[1]
    screen.press("w", "before.folded", "Enter")
    screen.shows("exists")
    screen.press("Escape")
    screen.shows("q quit")
    screen.press("p")
    screen.shows("tidprof top", without=f"PAUSED|lost|{re.search(r'[0-9:]{8}', held)[0]}")


def test_resizing_even_while_paused(screen, workload):
    screen.start_top(workload)
    screen.press("p")
    for columns, lines, last in ((40, 10, "q quit"), (3, 1, "q"), (150, 50, "q quit.*w save")):
        screen.tmux("resize-window", "-x", columns, "-y", lines)
        screen.shows(rf"\A(.*\n){{{lines - 1}}}{last}.*\n\Z")
    screen.shows(r"\A PAUSED .*tidprof top")


@pytest.mark.parametrize("how", ["C-c", "C-\\", signal.SIGTERM])
def test_any_exit_restores_the_terminal(screen, workload, how):
    pid = screen.start_top(workload)
    assert screen.state("#{alternate_on} #{cursor_flag}") == "1 0"
    if isinstance(how, str):
        screen.press(how)
    else:
        os.kill(pid, how)
    screen.assert_restored()


def test_suspending_gives_the_terminal_back_until_fg(screen, workload):
    screen.start_top(workload)
    screen.press("C-z")
    screen.assert_restored()
    screen.press("fg", "Enter")
    screen.shows("q quit")
    screen.press("p")
    screen.shows("PAUSED")


def test_it_ends_when_its_terminal_does(screen, workload):
    with open(os.pidfd_open(screen.start_top(workload))) as top:
        screen.tmux("respawn-pane", "-k", "cat")
        assert select.select([top], [], [], PATIENCE_SECONDS)[0]


@pytest.mark.parametrize("is_paused", [False, True])
def test_the_last_figures_stay_when_the_target_ends(screen, workload, is_paused):
    screen.start_top(workload)
    if is_paused:
        screen.press("p")
        screen.shows("PAUSED")
    workload.send()
    if is_paused:
        screen.shows("TARGET ENDED")
        screen.press("q")
    screen.shows(r"shared_leaf\n(.*\n)*tidprof: the target has ended")
    screen.assert_restored()


def test_piped_snapshots_agree_with_the_kernels_clocks(workload):
    tasks = Path(f"/proc/{workload.pid}/task")

    def clocks(tid):
        cpu, runqueue, _ = map(int, (tasks / str(tid) / "schedstat").read_text().split())
        return time.monotonic_ns(), cpu, runqueue

    # On one CPU the two working threads make each other wait.
    for task in tasks.iterdir():
        os.sched_setaffinity(int(task.name), [min(os.sched_getaffinity(0))])
    with Running(*TIDPROF, "top", "-p", workload.pid, "-i", 3, "-w", 3, "-n", 2) as top:
        tid = top.await_line(" busy").split()[3]
        before = clocks(tid)
        cpu, runqueue = (float(word[:-1]) / 100 for word in top.await_line(tid).split()[:2])
        wall, true_cpu, true_runqueue = (b - a for a, b in zip(before, clocks(tid), strict=True))
        assert top.finish() == 0
    assert cpu == pytest.approx(true_cpu / wall, abs=0.06)
    assert runqueue == pytest.approx(true_runqueue / wall, abs=0.06)
    assert runqueue > 0
    assert top.stdout.count("tidprof top") == 2
    assert ODD_NAME in top.stdout
    assert "\x1b" not in top.stdout


def test_piped_it_shows_only_chosen_threads_and_ends_with_the_target(workload):
    with Running(*TIDPROF, "top", "-p", workload.pid, "--thread", "light", "-i", 0.3) as top:
        top.await_line("light_work")
        workload.send()
        assert top.finish() == 0
    assert "busy" not in top.stdout
    assert "the target has ended" in top.stderr


def test_a_reader_may_leave(workload):
    with Running(*TIDPROF, "top", "-p", workload.pid, "-i", 0.1) as top:
        top.await_line("tidprof top")
        top.process.stdout.close()
        assert top.finish() == 0
    assert top.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "no process"), (("-i", 0.001), "--interval"), (("-w", 1e9), "--window")],
)
def test_wrong_usage(arguments, cause):
    tidprof = run_tidprof("top", *arguments)
    assert tidprof.status == 2
    assert cause in tidprof.stderr
