import subprocess

from tidprof.process import procfs


def test_stolen_time_is_what_vmstat_counts():
    before = procfs.read_host_time().stolen_ns
    lines = subprocess.check_output(["vmstat", "--stats"], text=True).splitlines()
    [ticks] = [int(line.split()[0]) for line in lines if line.endswith("stolen cpu ticks")]
    assert before <= ticks * 10**9 // procfs.TICKS_PER_SECOND <= procfs.read_host_time().stolen_ns
