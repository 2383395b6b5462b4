"""Whether this host can sample, found by trying."""

import contextlib
import ctypes
import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path

from tidprof.cli.doctor.check import Check, Grade
from tidprof.cli.doctor.container import check_containers
from tidprof.errors import TidprofError
from tidprof.kernel.loading import bcc, hazards, requirements
from tidprof.kernel.loading import inputs as sources
from tidprof.kernel.loading.compiler import CARRIED_DIRECTORY, Recipe
from tidprof.kernel.loading.requirements import Capability, has_capability
from tidprof.kernel.timers import online_cpus
from tidprof.naming.kallsyms import KernelSymbols
from tidprof.pipeline.startup import open_sampler
from tidprof.process import procfs
from tidprof.profile.findings import Findings
from tidprof.runtimes.registry import BPF_HEADERS
from tidprof.targets.target import Target, find_process

_TRIAL_RATE = 499
_TRIAL_CPU_SECONDS = 0.1
_DELAY_ACCOUNTING = Path("/proc/sys/kernel/task_delayacct")


def check_host() -> Iterator[Check]:
    prerequisites = (
        ("kernel", requirements.check_machine, f"{platform.release()} on {platform.machine()}"),
        ("/proc", requirements.check_proc, "shows tidprof's own PID namespace"),
        ("/sys", requirements.check_sys, "is mounted"),
        ("BTF", sources.read_btf, str(sources.BTF_PATH)),
        ("hazards", hazards.check_kernel, "no known freeze, and no lockdown against BPF"),
        ("bcc", _check_compiler, "not needed" if _carries_programs() else "installed"),
        ("privileges", requirements.check_privileges, "enough to load BPF programs"),
    )
    can_try = True
    for topic, check, success in prerequisites:
        try:
            check()
        except TidprofError as error:
            can_try = False
            yield Check(Grade.FAILED, topic, str(error))
        else:
            yield Check(Grade.OK, topic, success)
    if can_try:
        yield _try_sampling()
        yield _check_kernel_symbols()
    yield _check_other_users()
    yield from check_containers()
    yield _check_libdw()
    yield _check_delay_accounting()


def _carries_programs() -> bool:
    return CARRIED_DIRECTORY.exists() and Recipe(platform.machine(), BPF_HEADERS, False).is_carried


def _check_compiler() -> None:
    if not _carries_programs():
        bcc.check_bcc()


def _try_sampling() -> Check:
    limit = requirements.max_rate()
    try:
        with contextlib.closing(open_sampler(min(_TRIAL_RATE, limit))) as sampler:
            sampler.selection.choose([Target(processes=(find_process(os.getpid()),))])
            sampler.timers.switch(on=True)
            end = time.thread_time() + _TRIAL_CPU_SECONDS
            while time.thread_time() < end:
                pass
            samples = sampler.drain().samples
    except TidprofError as error:
        return Check(Grade.FAILED, "sampling", f"{error}{_on_seccomp()}")
    if not samples:
        return Check(
            Grade.FAILED,
            "sampling",
            f"the programs load, but a trial took no samples. {sources.REPORT_IT}",
        )
    return Check(Grade.OK, "sampling", f"works, on {len(online_cpus())} CPUs, at up to {limit} Hz")


def _on_seccomp() -> str:
    if b"\nSeccomp:\t2" not in (procfs.read_file(os.getpid(), "status") or b""):
        return ""
    return (
        " A seccomp filter is in force, and must allow bpf and perf_event_open. In a container, "
        "try --security-opt seccomp=unconfined."
    )


def _check_other_users() -> Check:
    needed = (Capability.SYS_PTRACE, Capability.DAC_READ_SEARCH)
    if missing := [f"CAP_{need.name}" for need in needed if not has_capability(need)]:
        text = f"their processes cannot be read. Use sudo, or add {' and '.join(missing)}."
        return Check(Grade.WARNING, "other users", text)
    if not has_capability(Capability.CHECKPOINT_RESTORE):
        text = "their files have no names once deleted or replaced. Add CAP_CHECKPOINT_RESTORE."
        return Check(Grade.WARNING, "other users", text)
    return Check(Grade.OK, "other users", "their processes can be read")


def _check_kernel_symbols() -> Check:
    findings = Findings()
    if KernelSymbols(findings).text_start:
        return Check(Grade.OK, "kernel names", "/proc/kallsyms shows addresses")
    return Check(Grade.WARNING, "kernel names", " ".join(findings.notes))


def _check_libdw() -> Check:
    try:
        ctypes.CDLL("libdw.so.1")
    except OSError:
        text = "no inlined frames or lines without libdw. Install libdw1 or elfutils-libs."
        return Check(Grade.WARNING, "source detail", text)
    return Check(Grade.OK, "source detail", "libdw is installed")


def _check_delay_accounting() -> Check:
    try:
        is_on = _DELAY_ACCOUNTING.read_text().strip() == "1"
    except OSError:
        text = "'serve' has no delay metrics. Boot a kernel built with CONFIG_TASK_DELAY_ACCT=y."
        return Check(Grade.WARNING, "delays", text)
    if is_on:
        return Check(Grade.OK, "delays", "the kernel accounts I/O and memory delays")
    return Check(
        Grade.WARNING,
        "delays",
        "delay accounting is off, so 'serve' has no I/O and memory delays to show. Boot with "
        "delayacct, or run 'sysctl kernel.task_delayacct=1' and restart the targets.",
    )
