"""What each address of one process holds."""
