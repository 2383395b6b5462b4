"""The BPF sources, installed as package data."""
