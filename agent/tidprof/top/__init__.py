"""The live view of threads and their hottest functions."""
