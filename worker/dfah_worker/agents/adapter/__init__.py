"""An agent that its author wrote against our interface, as for dfah-bench."""
