"""The ready agent: a tool loop for any OpenAI-compatible endpoint, set up in a file."""

from dfah._ready.loading import load_ready_agent

__all__ = ["load_ready_agent"]
