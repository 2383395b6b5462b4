"""Perf maps, jitdumps and the GDB JIT interface, merged into one code map over time."""
