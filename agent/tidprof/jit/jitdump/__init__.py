"""Reads jit-PID.dump, in which a JIT records its code, lines and unwind rules."""
