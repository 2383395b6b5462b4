"""Plumbing that several layers need: a bounded cache, helper processes and a work budget."""
