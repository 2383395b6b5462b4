"""The code of a running program: its files, its runtime and what its JIT has published."""
