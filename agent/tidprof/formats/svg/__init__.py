"""Flame graphs as SVG pictures."""
