"""From a recording to a program that lld has laid out by it."""

import subprocess

from tests.live.recording import record_workload
from tests.live.running import run_tidprof
from tests.live.workloads import build

FLAGS = "-g", "-ffunction-sections", "-fuse-ld=lld"
HOT = ["_ZN4shopL5priceEi", "_ZN4shop5priceEd"]


def functions_by_address(program):
    listing = subprocess.check_output(["nm", "-n", program], text=True)
    return [line.split()[2] for line in listing.splitlines() if line[17] in "tT"]


def test_lld_puts_the_hot_functions_first(tmp_path):
    program = build("scattered.cpp", *FLAGS)
    saved, order = tmp_path / "a.pb.gz", tmp_path / "a.order"
    record_workload([program], "-o", saved)
    report = run_tidprof("report", saved, "-o", order)
    assert f"symbols of {program}" in report.stderr
    symbols = order.read_text().split()
    assert symbols[:2] == HOT
    assert functions_by_address(program)[:2] != HOT

    # lld warns of any symbol that it cannot find or move.
    ordered = build("scattered.cpp", *FLAGS, f"-Wl,--fatal-warnings,--symbol-ordering-file={order}")
    assert functions_by_address(ordered)[:2] == HOT
