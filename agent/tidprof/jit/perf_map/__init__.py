"""Reads /tmp/perf-PID.map, the text file in which a JIT names its code."""
