"""Scores an episode on the worker, so that only the scores leave it."""
