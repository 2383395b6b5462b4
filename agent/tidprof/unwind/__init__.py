"""Finishes stack walks in user space and teaches the kernel the rules it lacked."""
