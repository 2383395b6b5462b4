"""Turns addresses into frames."""
