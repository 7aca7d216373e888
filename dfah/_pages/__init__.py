"""Renders results as text, Markdown, CSV, JUnit and HTML."""
