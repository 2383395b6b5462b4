"""Finds the programs that deploy/setup/conda.sh installs."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("TIDPROF_CACHE") or "/var/cache/tidprof-tests")


def tool(name, program):
    """`name` is from deploy/setup/conda-test.txt: tool("node-26", "node")."""
    prefix = CACHE / "tools" / name
    # .NET is put on the path by an activation script, and has nothing in bin.
    for directory in ("bin", "lib/dotnet"):
        if (path := prefix / directory / program).is_file():
            return path
    raise FileNotFoundError(f"{prefix} has no {program}: 'sudo make setup-test' installs it")
