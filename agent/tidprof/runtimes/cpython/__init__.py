"""CPython.

Paths in comments are in CPython's source.
"""
