"""Measures an agent that runs its own tools, through the spans that its framework emits."""
