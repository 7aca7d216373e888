"""What processes agree on: records, stored formats, run options, messages and the queue."""

__version__ = "0.3.0"
