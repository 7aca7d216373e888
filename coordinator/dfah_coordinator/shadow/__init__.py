"""Turns production traces into runs: intake, windows, and agreement with production."""
