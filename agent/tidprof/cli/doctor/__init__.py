"""`tidprof doctor`: checks whether a host, or a process, can be profiled."""
