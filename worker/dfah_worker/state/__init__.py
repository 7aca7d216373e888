"""What an episode knows of itself, and the hooks that set its state up and tear it down."""
