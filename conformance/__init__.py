"""Plays one scripted conversation through real agent frameworks, and checks what dfah sees."""
