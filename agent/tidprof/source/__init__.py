"""Inlined frames, files and lines, added to a finished profile from DWARF."""
