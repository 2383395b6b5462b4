"""Writes and reads profiles. Each format has one file or folder."""
