"""pprof, the format that keeps all of a profile."""
