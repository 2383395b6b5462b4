"""Reads the ELF images that a JIT registers in its own memory, for debuggers."""
