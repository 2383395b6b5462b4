"""The threads of a target as they are now, by their full names. This needs no BPF."""

import re
import time
from typing import NamedTuple

from tidprof.address_space.binaries import Binaries
from tidprof.address_space.program import Program
from tidprof.process import procfs
from tidprof.process.history import History
from tidprof.process.subject import read_subject
from tidprof.profile.findings import Findings
from tidprof.profile.model import ContainerName, Thread
from tidprof.profile.text import printable
from tidprof.runtimes.reader import NAME_PATIENCE_SECONDS, ThreadId, UnreadableNameError
from tidprof.targets import census
from tidprof.targets.globs import NAME_BYTES
from tidprof.targets.matching import if_informative
from tidprof.targets.target import Target

# What CPython and the JVM call a thread that was given no name.
_NUMBERED = re.compile(rb"Thread-\d+( \(.*\))?")


class ListedThread(NamedTuple):
    """A thread under its full name, with what /proc says of it."""

    thread: Thread
    stat: procfs.Stat


def list_threads(target: Target, findings: Findings) -> list[ListedThread]:
    """All threads of the chosen processes."""
    binaries, listed = Binaries(findings), []
    containers = census.in_followed_cgroups(target)
    for process, process_stat in census.chosen_processes(target).items():
        pid, executable = process.id, printable(procfs.executable_name(process.id))
        program, subject = _open_program(pid, binaries, findings), read_subject(pid, executable)
        deadline = time.monotonic() + NAME_PATIENCE_SECONDS
        for tid in procfs.thread_ids(pid):
            if stat := procfs.read_stat(pid, tid):
                thread = Thread(pid, tid, printable(process_stat.name), printable(stat.name))
                thread = thread.in_container(containers.get(pid, ContainerName()))
                name = _read_name(program, tid, stat.name, deadline, findings)
                thread = with_full_name(thread, executable, subject, name, stat.name)
                listed.append(ListedThread(thread, stat))
    return listed


def with_full_name(
    thread: Thread, executable: str, subject: str, name: bytes | None, kernel_name: bytes | None
) -> Thread:
    """`thread` is as the kernel knows it, and `name` is its runtime's, if that has one."""
    thread = thread._replace(executable=if_informative(executable, thread.process), subject=subject)
    is_shortened = name is not None and kernel_name in (None, name[:NAME_BYTES])
    # Where the runtime has only numbered a thread, a name that it gave the kernel says more.
    has_chosen_kernel_name = not is_shortened and not _is_programs_name(thread, executable)
    if name is None or (has_chosen_kernel_name and _NUMBERED.fullmatch(name)):
        return thread
    if kernel_name is None or is_shortened:
        other = if_informative(printable(name), printable(name))
    else:
        other = printable(kernel_name)
    return thread._replace(name=printable(name), kernel_name=other)


def _is_programs_name(thread: Thread, executable: str) -> bool:
    return thread.name == thread.process or executable.startswith(thread.name)


def _open_program(pid: int, binaries: Binaries, findings: Findings) -> Program:
    history, now = History(list), time.monotonic_ns()
    program = Program(history.claim(pid, now), history, binaries, findings, reads_runtimes=True)
    program.move_to(now)
    program.survey()
    return program


def _read_name(
    program: Program, tid: int, kernel_name: bytes, deadline: float, findings: Findings
) -> bytes | None:
    own_tid = program.reader and procfs.read_own_tid(program.pid, tid)
    if program.reader is None or not own_tid:
        return None
    try:
        thread = ThreadId(tid, own_tid, tid == program.pid, kernel_name)
        return program.reader.await_thread_name(thread, deadline)
    except UnreadableNameError:
        findings.note(
            f"Some threads of process {program.pid} have only the kernel's names, since its memory "
            "could not be read. If that lasts, run tidprof with sudo."
        )
        return None
