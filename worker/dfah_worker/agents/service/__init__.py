"""A deployed service, which is asked over HTTP."""
