"""Reads OpenTelemetry spans, as agent frameworks emit them, into agent runs."""
