"""`report` and `diff` on what real profilers write."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.live.recording import record_workload
from tests.live.running import run_tidprof
from tests.live.workloads import build

SCRIPT = """import time
def grind():
    while time.process_time() < 1: sum(range(10000))
grind()
"""


def test_py_spy(tmp_path):
    py_spy = shutil.which("py-spy", path=Path(sys.executable).parent)
    assert py_spy, "this test needs py-spy: pip install py-spy"
    (tmp_path / "job.py").write_text(SCRIPT)
    options = ["--format=raw", "--threads", "--output=spied", "--", sys.executable, "job.py"]
    # It can lose the race to reap its child, and then fails after writing the file.
    subprocess.run([py_spy, "record", *options], cwd=tmp_path)
    lines = (tmp_path / "spied").read_text().splitlines()
    samples = sum(int(line.split()[-1]) for line in lines if "grind (job.py:3)" in line)
    report = run_tidprof("report", tmp_path / "spied", "--lines")
    assert re.search(rf"% +{samples}  job.py:3  grind$", report.stdout, re.MULTILINE), report.stdout


def test_a_recording_converts_and_compares_without_change(tmp_path):
    saved, folded = tmp_path / "a.pb.gz", tmp_path / "a.folded"
    record_workload([build("scattered.cpp")], "-o", saved, "-o", folded)
    for path in saved, folded:
        assert run_tidprof("report", path, "-o", "-").stdout == folded.read_text()
    diff = run_tidprof("diff", saved, folded, "--fail-above", "0")
    assert diff.status == 0
    assert "0 functions changed" in diff.stdout
