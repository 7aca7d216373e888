"""Plays runs on this machine, with the same driver and worker that a fleet uses."""
