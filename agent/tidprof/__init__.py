"""A Linux profiler that samples exactly the threads you choose, through JIT code."""

__version__ = "0.1.0"
