"""Runs an agent's tools, or answers them from a recording, and notes each call."""
