"""A process's mappings over time, and safe access to its files and memory."""
