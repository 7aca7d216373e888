"""Reads the decision or the value out of an agent's answer."""
