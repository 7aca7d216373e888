"""Applies policies to reports, and keeps the records of that."""
