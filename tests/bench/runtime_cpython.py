"""What the agent costs at 99 Hz on mypy, run as pure Python, while it checks its own source."""

import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tests.bench import harness, large_program
from tests.live.running import Running

SCRIPT = """
from mypy import api
print("ready", flush=True)
while True:
    api.run(["--no-incremental", "--cache-dir=/dev/null", "mypy/main.py"])
"""


def benchmark(*, warm_up=40.0, seconds=20.0):
    with tempfile.TemporaryDirectory() as directory:
        # Its wheel has the source beside the modules that mypyc compiled.
        installed = Path(find_spec("mypy").origin).parent
        shutil.copytree(installed, Path(directory, "mypy"), ignore=shutil.ignore_patterns("*.so"))
        with Running(sys.executable, "-c", SCRIPT, cwd=directory) as mypy:
            mypy.await_line("ready")
            return large_program.judge("mypy", mypy.pid, warm_up, seconds)


if __name__ == "__main__":
    harness.main(benchmark)
