"""The Firefox Profiler's format."""
