"""The life of a run: submit, release, gather, sweep, seal."""
