"""Brings the pipeline up."""

import contextlib
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tidprof.kernel.loading import requirements
from tidprof.kernel.sampler import Sampler
from tidprof.profile.findings import Findings

if TYPE_CHECKING:
    from tidprof.pipeline.pipeline import Pipeline

_NICENESS = -10


def raise_priority() -> None:
    """For a command that is in a hurry on a busy host, if it has the right to."""
    with contextlib.suppress(PermissionError):
        os.nice(_NICENESS)


def open_pipeline(rate: int, mode: str = "cpu") -> "Pipeline":
    """Raises TidprofError if the host cannot sample. No thread is left running."""
    requirements.check_machine()
    requirements.check_proc()
    # Each module, perf map and root of a target holds a descriptor, and each CPU a locked ring.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_MEMLOCK):
        hard_limit = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (hard_limit, hard_limit))
    # numpy would start a thread per CPU, and tidprof does no linear algebra.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # bcc compiles in another process, which leaves this one free for its own slow work.
    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(Sampler, rate, with_waits=mode != "cpu")
        from tidprof.naming.symbols import Symbols
        from tidprof.pipeline.pipeline import Pipeline

        findings = Findings()
        symbols = Symbols(findings)
        symbols.kernel.load()
        return Pipeline(sampler.result(), symbols, findings)
