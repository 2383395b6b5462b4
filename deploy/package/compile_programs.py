"""Usage: compile_programs.py MACHINE DIRECTORY. Puts there the BPF programs that a package carries.

This is the one step of a build that needs root, since bcc creates maps as it compiles.
"""

import sys
from pathlib import Path

from tidprof.errors import TidprofError
from tidprof.kernel.loading import requirements
from tidprof.kernel.loading.compiler import Recipe
from tidprof.runtimes.registry import BPF_HEADERS


def compile_programs(machine: str, directory: Path) -> None:
    requirements.check_privileges()
    for with_waits in (False, True):
        recipe = Recipe(machine, BPF_HEADERS, with_waits)
        (directory / recipe.key).write_bytes(recipe.compile())


if __name__ == "__main__":
    try:
        compile_programs(sys.argv[1], Path(sys.argv[2]))
    except TidprofError as error:
        sys.exit(f"cannot compile the BPF programs: {error}")
