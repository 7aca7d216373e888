"""OpenTelemetry: reads agents' spans into runs, and emits our own spans and metrics."""
