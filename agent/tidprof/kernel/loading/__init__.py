"""Checks the host, compiles the BPF programs, and loads them into the kernel."""
