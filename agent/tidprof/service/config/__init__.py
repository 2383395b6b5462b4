"""Reads and checks the service's config file."""
