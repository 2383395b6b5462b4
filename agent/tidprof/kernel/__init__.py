"""Compiling, loading and reading the BPF programs: all that knows bpf(2) and its layouts."""
