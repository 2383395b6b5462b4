"""CRuby. Paths in comments are in its source."""
