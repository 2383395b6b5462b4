"""Builds the programs in tests/workloads."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

WORKLOADS = Path(__file__).parent.parent / "workloads"
# As distributions build, except that each call in the source stays a call, so stacks are known.
OPTIMISED = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread")


@functools.cache
def _build_directory():
    directory = Path(tempfile.mkdtemp(prefix="tidprof-workloads-"))
    directory.chmod(0o755)  # some tests run a workload as another user
    atexit.register(shutil.rmtree, directory)
    return directory


@functools.cache
def build(source, *flags):
    """The program is named after its source file, and so is its process."""
    directory = Path(tempfile.mkdtemp(dir=_build_directory()))
    directory.chmod(0o755)
    program = directory / Path(source).stem
    compiler = "g++" if source.endswith(".cpp") else "gcc"
    options = [*OPTIMISED, "-Wall", "-Werror", "-D_GNU_SOURCE"]
    subprocess.run([compiler, *options, WORKLOADS / source, *flags, "-o", program], check=True)
    return program
