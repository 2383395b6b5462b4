"""Folded stacks, the text that flame graph tools share."""
