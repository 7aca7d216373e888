"""Wiring: turns flags and arguments into running coordinators and workers."""
