"""Brings the pipeline up."""

import contextlib
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tidprof.kernel.abi import MAX_PATTERNS
from tidprof.kernel.loading import requirements
from tidprof.kernel.loading.loader import Needs
from tidprof.kernel.sampler import Sampler
from tidprof.kernel.timers import Cpus
from tidprof.profile.findings import Findings
from tidprof.runtimes.registry import BPF_HEADERS
from tidprof.targets.target import Target

if TYPE_CHECKING:
    from tidprof.pipeline.pipeline import Pipeline

# Beside 500 runnable threads on its CPU, this gives the agent a seventh of it. -10 gives 2%.
_NICENESS = -20


def raise_priority() -> None:
    """For a command that is in a hurry on a busy host, if it has the right to."""
    with contextlib.suppress(PermissionError):
        os.nice(_NICENESS)


def open_sampler(
    rate: int, with_waits: bool = False, max_patterns: int = MAX_PATTERNS, cpus: Cpus = None
) -> Sampler:
    return Sampler(rate, Needs(BPF_HEADERS, with_waits, max_patterns), cpus)


def open_pipeline(
    rate: int, mode: str = "cpu", only_target: Target | None = None, cpus: Cpus = None
) -> "Pipeline":
    """Raises TidprofError if the host cannot sample. No thread is left running.

    Give `only_target` if no other will follow: the programs then have room for its patterns alone.
    """
    max_patterns = MAX_PATTERNS
    if only_target is not None:
        max_patterns = min(len({*only_target.process_globs, *only_target.name_globs}), MAX_PATTERNS)
    requirements.check_machine()
    requirements.check_proc()
    requirements.check_sys()
    # Each module, perf map and root of a target holds a descriptor, and each CPU a locked ring.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_MEMLOCK):
        hard_limit = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (hard_limit, hard_limit))
    # numpy would start a thread per CPU, and tidprof does no linear algebra.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # bcc compiles in another process, which leaves this one free for its own slow work.
    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(open_sampler, rate, mode != "cpu", max_patterns, cpus)
        from tidprof.naming.symbols import Symbols
        from tidprof.pipeline.pipeline import Pipeline

        findings = Findings()
        symbols = Symbols(findings)
        symbols.kernel.load()
        return Pipeline(sampler.result(), symbols, findings)
