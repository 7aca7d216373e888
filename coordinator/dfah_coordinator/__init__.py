"""Runs and what they measured."""
