"""An earlier tidprof, taken from git, to run beside this one on the same process."""

import os
import subprocess
import sys
from pathlib import Path

# The last commit whose agent handled every frame of a new stack again.
COMMIT = "68b8a17"
CHECKOUT = Path(__file__).parents[2]


def environment(directory):
    """With these variables, `python -m tidprof` is the earlier one."""
    package = Path(directory, "tidprof")
    package.mkdir()
    for tree, place in (("agent/tidprof", package), ("bpf", package / "bpf")):
        place.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", f"{COMMIT}:{tree}"], cwd=CHECKOUT)
        subprocess.run(["tar", "-x", "-C", place], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", package], check=True)
    return os.environ | {"PYTHONPATH": str(directory)}
