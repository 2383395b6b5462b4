"""Builds the programs in tests/workloads."""

import atexit
import functools
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

WORKLOADS = Path(__file__).parent.parent / "workloads"
# In a guest, which would compile slowly or not at all: what its host has built for it.
PREBUILT = WORKLOADS.with_name("prebuilt")
# As distributions build, except that each call in the source stays a call, so stacks are known.
OPTIMISED = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread")


@functools.cache
def build_directory():
    directory = Path(tempfile.mkdtemp(prefix="tidprof-workloads-"))
    directory.chmod(0o755)  # some tests run a workload as another user
    atexit.register(shutil.rmtree, directory)
    return directory


@functools.cache
def build(source, *flags):
    """The program is named after its source file, and so is its process."""
    prebuilt = program_path(PREBUILT, source, *flags)
    return prebuilt if prebuilt.exists() else build_in(build_directory(), source, *flags)


def program_path(directory, source, *flags):
    recipe = hashlib.sha256(repr((source, *map(str, flags))).encode()).hexdigest()[:12]
    return directory / recipe / Path(source).stem


def build_in(directory, source, *flags, toolchain=""):
    program = program_path(directory, source, *flags)
    program.parent.mkdir(parents=True, exist_ok=True)
    program.parent.chmod(0o755)
    compiler = toolchain + ("g++" if source.endswith(".cpp") else "gcc")
    options = [*OPTIMISED, "-Wall", "-Werror", "-D_GNU_SOURCE"]
    subprocess.run([compiler, *options, WORKLOADS / source, *flags, "-o", program], check=True)
    return program
