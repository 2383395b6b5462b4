"""Checks of the host and of a process. Each problem comes with its fix."""
