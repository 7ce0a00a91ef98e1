"""Runs kgdial beside its twins and reports on both. It needs only the standard library."""
