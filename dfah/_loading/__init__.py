"""Imports the code and reads the files that a user names: agents, scorers and runs."""
