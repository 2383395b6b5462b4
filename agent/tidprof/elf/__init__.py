"""Symbols and call-frame information from ELF files."""
