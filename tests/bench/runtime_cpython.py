"""What the agent costs at 99 Hz on mypy, run as pure Python, while it checks its own source."""

import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tests.bench.agent_cost import measure
from tests.live.running import Running

SCRIPT = """
from mypy import api
print("ready", flush=True)
while True:
    api.run(["--no-incremental", "--cache-dir=/dev/null", "mypy/main.py"])
"""


def main():
    with tempfile.TemporaryDirectory() as directory:
        # Its wheel has the source beside the modules that mypyc compiled.
        installed = Path(find_spec("mypy").origin).parent
        shutil.copytree(installed, Path(directory, "mypy"), ignore=shutil.ignore_patterns("*.so"))
        with Running(sys.executable, "-c", SCRIPT, cwd=directory) as mypy:
            mypy.await_line("ready")
            cost = measure(mypy.pid, warm_up=30, seconds=30)
    results = {
        f"{cost.share_of_a_core:.2%} of a core (1%)": cost.share_of_a_core <= 0.01,
        f"{cost.resident_megabytes:.0f} MB resident (150 MB)": cost.resident_megabytes <= 150,
        f"{cost.share_of_walks_in_kernel:.1%} of walks finish in the kernel (50%)": (
            cost.share_of_walks_in_kernel > 0.5
        ),
        f"{cost.share_of_whole_stacks:.1%} of stacks are whole (99%)": (
            cost.share_of_whole_stacks >= 0.99
        ),
    }
    for text, is_met in results.items():
        print("ok  " if is_met else "MISS", text)
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
