"""Counts samples and CPU time for Prometheus."""
