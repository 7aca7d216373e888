"""The life of a run: freeze, release, gather, sweep, seal."""
