"""Keeps the profiles of the recent past, in chunks of a few seconds."""
