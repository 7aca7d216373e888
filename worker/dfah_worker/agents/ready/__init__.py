"""The ready agent: a tool loop for any OpenAI-compatible endpoint, set up in a file."""
