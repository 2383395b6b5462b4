"""V8, as in node."""
