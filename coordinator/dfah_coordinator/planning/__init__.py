"""Prepares a run from an agent's description, a suite and the run options."""
