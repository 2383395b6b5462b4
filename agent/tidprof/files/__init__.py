"""Profiles as files: choosing a format by its ending, loading, and writing safely."""
