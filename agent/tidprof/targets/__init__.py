"""Which processes and threads to profile."""
