"""Answers the service's HTTP requests."""
