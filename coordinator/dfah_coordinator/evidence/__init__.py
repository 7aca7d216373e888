"""Reads a stored run, verifies it, and makes its report."""
