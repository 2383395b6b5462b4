"""Finishes stack walks in user space and uploads_rules the kernel the rules it lacked."""
