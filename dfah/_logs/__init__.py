"""Reads logs of repeated runs that other tools wrote, with one module for each format."""
