"""The public records. Each is frozen, validated when constructed, and does no I/O."""
