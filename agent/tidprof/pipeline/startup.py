"""Brings the pipeline up."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tidprof.kernel.sampler import Sampler

if TYPE_CHECKING:
    from tidprof.pipeline.pipeline import Pipeline


def open_pipeline(rate: int) -> "Pipeline":
    """Raises TidprofError if the host cannot sample. No thread is left running."""
    # Each module, perf map and root of a target holds a descriptor.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    # numpy would start a thread per CPU, and tidprof does no linear algebra.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # bcc compiles in another process, which leaves this one free to do its slow imports.
    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(Sampler, rate)
        from tidprof.pipeline.pipeline import Pipeline

        return Pipeline(sampler.result())
