"""One interface for operating runs, behind the commands, the Python client and the HTTP API."""
