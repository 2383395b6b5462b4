"""Adds inlined frames, files and lines to a finished profile, from DWARF."""
