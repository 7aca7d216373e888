"""Wiring and rendering for `dfah shadow`."""
