"""The console: pages and an HTTP API over the runs of one store."""
