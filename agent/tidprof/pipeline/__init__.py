"""Runs sampling, unwinding and naming in order, for every command."""
