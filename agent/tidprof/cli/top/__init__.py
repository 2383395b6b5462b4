"""`tidprof top`: a live view of the hottest functions."""
