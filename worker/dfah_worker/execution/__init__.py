"""Plays one claimed attempt: its timeout, its isolation, and the outcome that it gives."""
