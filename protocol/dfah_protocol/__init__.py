"""What processes agree on: records, canonical hashes, money, tickets and the queue."""

__version__ = "0.2.0"
